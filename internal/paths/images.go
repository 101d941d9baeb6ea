package paths

import "path/filepath"

// Layers holds the layers that root's imports have fetched.
func (h Home) Layers() string { return filepath.Join(h.Images(), ".layers") }

// UserLayers is the same under a user's cache folder.
func UserLayers(cache string) string { return filepath.Join(cache, "paddock", "layers") }

// Throwaways has a Throwaway for each guest that is to end with the command that made it.
func (h Home) Throwaways() string { return h.join("throwaways") }

// Throwaway says that, and whether the guest's /work and records are to stay.
func (g Guest) Throwaway() string { return filepath.Join(g.Home.Throwaways(), string(g.Name)) }

// Tether is locked for as long as that command lives.
func (g Guest) Tether() string { return g.Run() + ".tether" }
