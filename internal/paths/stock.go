package paths

import "path/filepath"

// Snapshots holds a Spare for each kind of guest that has run.
func (h Home) Snapshots() string { return h.join("snapshots") }

// Standbys holds a Spare for each standby, also while a guest runs in its QEMU.
func (h Home) Standbys() string { return h.join("standbys") }

// StandbyLimits holds what root has decided about standbys.
func (h Home) StandbyLimits() string { return h.join("standby.json") }

// RefillFailure says why the latest refill failed, if it did.
func (h Home) RefillFailure() string { return h.join("refill-failure") }

// Spare is the folder of a Machine that is no guest's: a snapshot or a standby.
type Spare string

// Label says what the spare is for. It is written last, so one without it is unfinished.
func (s Spare) Label() string { return filepath.Join(string(s), "label.json") }

// Work is a small disk that stands where a guest's /work will be.
func (s Spare) Work() string { return filepath.Join(string(s), "work.raw") }

// Keys holds a standby's keys while it rehearses.
func (s Spare) Keys() string { return filepath.Join(string(s), "keys") }
