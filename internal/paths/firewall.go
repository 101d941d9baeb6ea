package paths

import "path/filepath"

// What all guards share has a dot in its name, which no guest's name has.
const (
	// FirewallLock is held while a guard changes the host's network.
	FirewallLock = Run + "/firewall.lock"
	// FirewallSwitches records which of the host's settings Paddock turned on.
	FirewallSwitches = Run + "/firewall.json"
)

// ForeignFixes records what Paddock added to the host's other firewalls.
func (h Home) ForeignFixes() string { return filepath.Join(string(h), "firewalls.json") }

// ForeignLock is held while ForeignFixes, or those firewalls, change.
func (h Home) ForeignLock() string { return filepath.Join(h.Locks(), "firewalls") }
