package wire

// Kit is the folder in which a guest of an imported image has what Paddock brings:
// an init, and the programs that Paddock's own commands run. Other guests have none.
const (
	Kit     = "/.paddock"
	KitInit = Kit + "/init"
	KitPath = Kit + "/bin"
	KitFile = Kit + "/image.json" // holds Defaults
)

// KitRevision rises when an image that has an earlier kit should no longer count as up to date.
const KitRevision = 1

// Defaults are what a container image says of its commands. They are stored in the
// image, so fields may be added, but none may change.
type Defaults struct {
	Env        []string `json:"env,omitempty"`
	User       string   `json:"user,omitempty"` // USER[:GROUP], each a name or a number
	WorkingDir string   `json:"working_dir,omitempty"`
}

// Init says which program is the first in a guest of an imported image.
type Init string

// The choices. With neither, it is systemd if that is the image's /sbin/init.
const (
	InitPaddock Init = "paddock"
	InitSystemd Init = "systemd"
)

// UnpackCommand makes a root filesystem on the /work disk of a throwaway guest. It
// reads an Unpacking as JSON, then each layer as a plain tar, and writes an Unpacked.
var UnpackCommand = []string{Program, "unpack"}

// UnpackPrefix starts the name of such a guest.
const UnpackPrefix = "paddock-import-"

// Program is Paddock's own binary, on a guest's read-only seed disk.
const Program = "/run/paddock-seed/paddock"

// Unpacking describes the image that follows it.
type Unpacking struct {
	Defaults Defaults
	Init     Init
	Layers   []int64 // their lengths
	MaxSize  int64   // of all the files in them
	DiskSize int64
}

// Length is that of all the layers.
func (u Unpacking) Length() (sum int64) {
	for _, length := range u.Layers {
		sum += length
	}
	return sum
}

// Unpacked says what has been made, or else why nothing has.
type Unpacked struct {
	Size     int64 // of the filesystem
	Init     Init
	HasWork  bool // files that a guest's /work will hide
	Failure  string
	TooLarge bool // for MaxSize
	NoRoom   bool // on this guest's disks
}
