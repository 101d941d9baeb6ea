package chronicle

import (
	"encoding/json"
	"os/user"
	"strconv"
)

// A decoder turns lines into records.
type decoder struct {
	user string
}

// decode fills in r. The version is returned even if the rest does not parse.
func (d *decoder) decode(line []byte, r *Record) (version int, err error) {
	err = json.Unmarshal(line, r)
	return r.Version, err
}

func (d *decoder) userName(uid int) string {
	if d.user == "" {
		d.user = strconv.Itoa(uid)
		if u, err := user.LookupId(d.user); err == nil {
			d.user = u.Username
		}
	}
	return d.user
}
