// Package ledger lists the credentials that have entered a guest, so that the
// operator knows what to rotate.
package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/secrets"
)

// Via is the way by which a credential entered a guest.
type Via string

// The ways in.
const (
	ViaPush   Via = "push"
	ViaExec   Via = "exec"
	ViaWrite  Via = "write"
	ViaRecipe Via = "recipe"
	ViaBench  Via = "bench"
	// ViaDeclared is for one that a program knows of, and sends in any way.
	ViaDeclared Via = "declared"
)

const ledgerVersion = 1

// Exposure is a credential that entered a guest, and the first time that it
// came by this way and from this place.
type Exposure struct {
	Time time.Time `json:"time"`
	Via  Via       `json:"via"`
	secrets.Finding
}

// An entry is a line of the ledger.
type entry struct {
	Version int `json:"version"`
	Exposure
}

// Prepare makes the guest's ledger, or hands the existing one to a new owner.
// The folder stays root's, so the owner cannot put a link in the file's place.
func Prepare(files paths.Guest, owner operator.User) error {
	if _, err := os.Stat(files.Exposed()); err != nil {
		f, err := openLedger(files)
		if err != nil {
			return err
		}
		f.Close()
	}
	return errors.Join(os.Chmod(filepath.Dir(files.Exposed()), 0o755), os.Chown(files.Exposed(), owner.UID, owner.GID))
}

func openLedger(files paths.Guest) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(files.Exposed()), 0o755); err != nil {
		return nil, err
	}
	return open(files, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_SYNC)
}

// Expose notes that the findings are about to enter the guest. Call it before
// they do, and send nothing if it fails.
func Expose(files paths.Guest, via Via, findings []secrets.Finding) error {
	if len(findings) == 0 {
		return nil
	}
	known, err := Exposed(files)
	if err != nil && !errors.Is(err, ErrTooLarge) { // at worst, something is listed twice
		return err
	}
	seen := map[key]bool{}
	for _, e := range known {
		seen[e.key()] = true
	}
	var fresh []Exposure
	var records []chronicle.Record
	user := operator.Current().Name
	for _, f := range findings {
		if e := (Exposure{time.Now().UTC(), via, f}); !seen[e.key()] {
			seen[e.key()] = true
			fresh = append(fresh, e)
			records = append(records, chronicle.Record{Kind: chronicle.Secret, Action: "expose", User: user,
				Detail: fmt.Sprintf("%s (%s) by %s", f, f.Fingerprint, via)})
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	if err := appendLedger(files, fresh); err != nil {
		return fmt.Errorf("record what enters %s: %w", files.Name, err)
	}
	// A file that is edited is the guest's own, and must not rotate the chronicle away.
	if via == ViaWrite && len(records) > 1 {
		records[0].Detail += fmt.Sprintf(", and %d more", len(records)-1)
		records = records[:1]
	}
	return chronicle.Append(files, records...)
}

// ExposeEnv is Expose for the credentials among NAME=value pairs.
func ExposeEnv(files paths.Guest, via Via, env []string) error {
	return Expose(files, via, secrets.ScanEnv(env))
}

// A key is what makes two exposures the same.
type key struct {
	via  Via
	path string
	id   secrets.Fingerprint
}

func (e Exposure) key() key { return key{e.Via, e.Path, e.Fingerprint} }

// appendLedger makes one write, which no other process can split. It starts on
// a new line, in case a crash cut the last one short.
func appendLedger(files paths.Guest, exposures []Exposure) error {
	lines := bytes.NewBufferString("\n")
	for _, e := range exposures {
		if err := json.NewEncoder(lines).Encode(entry{ledgerVersion, e}); err != nil {
			return err
		}
	}
	f, err := openLedger(files)
	if err != nil {
		return err
	}
	_, err = f.Write(lines.Bytes())
	return errors.Join(err, f.Close())
}

// Exposed lists what has entered the guest, oldest first. The guest need not
// exist any more. With ErrTooLarge it also returns the oldest and the newest.
func Exposed(files paths.Guest) ([]Exposure, error) {
	data, partly := readEnds(files)
	if partly != nil && !errors.Is(partly, ErrTooLarge) {
		return nil, fmt.Errorf("read what has entered %s: %w", files.Name, partly)
	}
	list := []Exposure{}
	seen := map[key]bool{}
	for line := range bytes.Lines(data) {
		if len(line) < minEntry {
			continue
		}
		var e entry
		if json.Unmarshal(line, &e) != nil {
			continue // cut short, so its credential was never sent
		}
		if err := jsonfile.CheckVersion(files.Exposed(), e.Version, ledgerVersion); err != nil {
			return nil, err
		}
		// The owner writes the file, and root reads it on a terminal.
		e.Via, e.Kind, e.Fingerprint = clean(e.Via), clean(e.Kind), clean(e.Fingerprint)
		if !seen[e.key()] {
			seen[e.key()] = true
			list = append(list, e.Exposure)
		}
	}
	slices.SortStableFunc(list, func(a, b Exposure) int { return a.Time.Compare(b.Time) })
	return list, partly
}

func clean[T ~string](s T) T { return T(printable.Line(string(s))) }

// Inherit starts a fork's ledger with what has entered the original.
func Inherit(files paths.Guest, exposures []Exposure) error {
	if len(exposures) == 0 {
		return nil
	}
	return appendLedger(files, exposures)
}
