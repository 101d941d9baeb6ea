package sandbox

import "github.com/paddock/paddock/internal/lifecycle"

// Event is news of a call that is under way.
type Event struct {
	Guest string
	Kind  EventKind
	// Text says the same for people. Its wording may change.
	Text string
	// Done and Total count the bytes of Transferring.
	Done, Total Size
	// Err is the trouble behind a Warning.
	Err *Error
}

// EventKind says what an [Event] is about. Each step lasts until the next begins.
// A later release may add kinds.
type EventKind string

// The kinds of event.
const (
	Waiting      EventKind = "waiting"       // for another change to the same guest
	Recovering   EventKind = "recovering"    // from an earlier change that was killed
	Booting      EventKind = "booting"       // from cold
	Saving       EventKind = "saving"        // memory, for a snapshot, a suspend or a fork
	ShuttingDown EventKind = "shutting_down" // in good order
	Copying      EventKind = "copying"       // a disk, for a checkpoint, backup, restore or fork
	Transferring EventKind = "transferring"  // files; it comes a few times a second
	Checking     EventKind = "checking"      // the containment
	Importing    EventKind = "importing"     // an image, or building one
	Output       EventKind = "output"        // a line that a build has printed, as it is
	Expanded     EventKind = "expanded"      // a preset, into the names that Text gives
	Made         EventKind = "made"          // the guest of a run, which stays if the run is cut off
	Detail       EventKind = "detail"        // a step too quick to show unless asked for
	Warning      EventKind = "warning"       // trouble that does not fail the call
)

func (h *Host) emit(event Event) {
	if h.progress != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.progress(event)
	}
}

func (h *Host) relay(inner lifecycle.Event) {
	event := Event{Guest: string(inner.Guest), Kind: EventKind(inner.Kind), Text: inner.Text}
	if inner.Err != nil {
		event.Err = newError(inner.Err)
	}
	h.emit(event)
}
