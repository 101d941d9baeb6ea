package paths

import "path/filepath"

// Secrets holds the values that the guest's broker adds to requests. Only root
// reads it, and destroy drops it.
func (g Guest) Secrets() string { return filepath.Join(g.Dir(), "secrets.json") }

// Exposed lists the credentials that have entered the guest. It is never
// rotated, unlike the chronicle, and destroy keeps it.
func (g Guest) Exposed() string { return g.Home.join("exposed", string(g.Name)+".jsonl") }
