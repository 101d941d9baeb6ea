package access

import (
	"encoding/binary"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
)

// Share gives path the mode perm, and lets one user read it besides. Owning it would
// let that user change it, and a group may have other members, so this takes an access
// control list. Without those, it fails with errors.ErrUnsupported.
func Share(path string, uid int, perm fs.FileMode) error { return ShareAmong(path, []int{uid}, perm) }

// ShareAmong is Share for several users.
func ShareAmong(path string, uids []int, perm fs.FileMode) error {
	const (
		aclVersion                                   = 2
		tagOwner, tagUser, tagGroup, tagMask, tagAll = 0x01, 0x02, 0x04, 0x10, 0x20
	)
	type entry struct {
		Tag, Perm uint16
		ID        uint32
	}
	owner, group, all := uint16(perm>>6&7), uint16(perm>>3&7), uint16(perm&7)
	reader := owner &^ 0o2
	entries := []entry{{Tag: tagOwner, Perm: owner}}
	for _, uid := range slices.Compact(slices.Sorted(slices.Values(uids))) {
		entries = append(entries, entry{Tag: tagUser, Perm: reader, ID: uint32(uid)})
	}
	entries = append(entries, entry{Tag: tagGroup, Perm: group}, entry{Tag: tagMask, Perm: reader | group}, entry{Tag: tagAll, Perm: all})
	acl, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, aclVersion), binary.LittleEndian, entries)
	if err := unix.Setxattr(path, "system.posix_acl_access", acl, 0); err != nil {
		return &fs.PathError{Op: "set an access control list on", Path: path, Err: err}
	}
	return nil
}
