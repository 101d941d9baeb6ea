package wire

// File is the channel type of everything that is done to files. The host's first frame
// is a FileRequest, and all the guest's are FileReplies.
const File = "file@paddock"

// The operations, with the bodies of their replies.
const (
	StatFile   = "stat"   // FileInfo
	ListFiles  = "list"   // a FileInfo for each, and then an empty one
	ReadFile   = "read"   // FileInfo, the content piece by piece, and then an empty one
	WriteFile  = "write"  // an empty one; then the host sends Pieces; then FileInfo
	MakeFolder = "mkdir"  // FileInfo
	MoveFile   = "move"   // FileInfo
	ChangeMode = "chmod"  // FileInfo; To is the permissions, in octal
	RemoveFile = "remove" // an empty one
	WatchFiles = "watch"  // an empty one, and then a FileChange for each
)

// The limits on files' messages, in bytes.
const (
	MaxPiece      = 128 << 10
	MaxPath       = 4095
	MaxAttributes = 4096 // names and values together
	MaxFileFrame  = 32 << 10
)

// FileRequest is one operation. Paths are absolute, below /work, or start with ~.
type FileRequest struct {
	Op, Path, To   string
	User           string
	Privileged     bool
	Offset, Length uint64
	Depth          uint32
	Recursive      bool
	Attributes     string // as a URL's query
}

// FileReply is one step of the answer. A failure is the last.
type FileReply struct {
	Failure string
	Errno   uint32 // of the failure, if it has one
	Body    []byte
}

// The errnos that stand for failures of the server's own.
const (
	NoSuchUser = 87 // EUSERS
	OverLimit  = 7  // E2BIG
)

// Piece is part of a file's content. An empty one says that the file is whole, which
// the end of a channel cannot.
type Piece struct{ Data []byte }

// FileInfo describes a file, and does not follow a link.
type FileInfo struct {
	Path, Owner, Group string
	Size, UnixNano     uint64
	Mode               uint32 // an fs.FileMode
	Target             string
	TargetMode         uint32
	Attributes         string // as a URL's query
}

// FileChange is something that happened in a watched folder.
type FileChange struct {
	Kind, Name string
	Info       []byte // a FileInfo, if the file is still there
}

// The kinds of change.
const (
	Created      = "create"
	Written      = "write"
	Removed      = "remove"
	Renamed      = "rename"
	ModeModified = "chmod"
)
