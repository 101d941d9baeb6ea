package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

// Identity is what a machine is told about itself, at the very end of its
// read-only seed disk. The host writes a new one before each start. A suspended
// guest reads it with the server of the release that started it, so fields may be
// added, but none may change.
type Identity struct {
	Role     Role
	Emulated bool

	Name      string
	MachineID string
	Forked    bool   // so whatever id the root has is another guest's
	Entropy   []byte // never the same twice
	HostKey   []byte // private, so the disk is for root's and QEMU's eyes only
	LoginKey  []byte // public

	MAC     net.HardwareAddr
	Address netip.Prefix
	Gateway netip.Addr
	Broker  netip.AddrPort

	WorkSize uint64
	Persist  []string // folders kept on /work
	OnStart  string   // a script for root's shell
}

// Role is what a machine is for.
type Role string

// The roles. A machine that admits nobody can answer only on its console, so it
// writes Done there once it has played either of the first two.
const (
	Snapshot Role = "snapshot" // finish booting, and wait to be saved
	Standby  Role = "standby"  // admit the host once, to rehearse a start, and wait
	Guest    Role = "guest"
)

// Done is the line that says that the role has been played.
func (r Role) Done() string { return fmt.Sprintf("paddock: this %s is ready", r) }

// ReadKeys takes the guest's halves of the two key pairs from their folder.
func (id *Identity) ReadKeys(dir string) (err error) {
	if id.HostKey, err = os.ReadFile(filepath.Join(dir, HostKeyFile)); err == nil {
		id.LoginKey, err = os.ReadFile(filepath.Join(dir, LoginKeyFile+PublicSuffix))
	}
	return err
}

// Keys are the guest's halves of the two key pairs.
type Keys struct {
	Host  ssh.Signer
	Login ssh.PublicKey
}

// Keys parses the keys.
func (id Identity) Keys() (keys Keys, err error) {
	if keys.Host, err = ssh.ParsePrivateKey(id.HostKey); err == nil {
		keys.Login, _, _, _, err = ssh.ParseAuthorizedKey(id.LoginKey)
	}
	return keys, err
}

// A trailer follows the identity's JSON, so that a reader can start from the end.
type trailer struct {
	Length uint64
	Sum    [sha256.Size]byte
}

// Record returns the bytes that the disk must end with.
func (id Identity) Record() ([]byte, error) {
	text, err := json.Marshal(id)
	if err != nil {
		return nil, err
	}
	return binary.Append(text, binary.BigEndian, trailer{uint64(len(text)), sha256.Sum256(text)})
}

// An IdentityReader watches a seed disk. It is for one goroutine at a time.
type IdentityReader struct {
	disk *os.File
	tail []byte
	last trailer
}

// NewIdentityReader reads whole pages, so disk may be open with O_DIRECT.
func NewIdentityReader(disk *os.File) *IdentityReader { return &IdentityReader{disk: disk} }

// Next returns the identity on the disk, unless it has returned that one before.
func (r *IdentityReader) Next() (id Identity, isNew bool, err error) {
	var t trailer
	size := binary.Size(t)
	data, err := r.readLast(size)
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, &t)
	}
	if err != nil || t == r.last && t.Length > 0 {
		return id, false, err
	}
	if data, err = r.readLast(int(min(t.Length, 1<<20)) + size); err != nil {
		return id, false, err
	}
	text := data[:len(data)-size]
	if sum := sha256.Sum256(text); !bytes.Equal(sum[:], t.Sum[:]) {
		return id, false, errors.New("it holds no whole identity")
	}
	r.last = t
	return id, true, json.Unmarshal(text, &id)
}

func (r *IdentityReader) readLast(n int) (_ []byte, err error) {
	page := os.Getpagesize()
	length := (n + page - 1) / page * page
	if len(r.tail) < length { // mapped, for its alignment
		if r.tail, err = unix.Mmap(-1, 0, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON); err != nil {
			return nil, err
		}
	}
	if _, err := r.disk.Seek(int64(-length), io.SeekEnd); err != nil {
		return nil, err
	}
	_, err = io.ReadFull(r.disk, r.tail[:length])
	return r.tail[length-n : length], err
}
