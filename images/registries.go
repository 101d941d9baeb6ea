package images

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/paddock/paddock/internal/net/presets/registry"
	"github.com/paddock/paddock/internal/paths"
)

// Origins returns the servers that the image's "apt", "npm" or "go" fetches from,
// as http(s)://HOST[:PORT]. There are none if the image lacks the tool, or if it
// is not root's. An imported image has only apt's, which are those of its base.
func (i Image) Origins(ctx context.Context, tool string) ([]string, error) {
	if !i.rootBuilt() {
		return nil, nil
	}
	if i.Registries != nil || i.Origin != nil || tool != string(registry.Apt) {
		return i.Registries[tool], nil
	}
	// An image from before that record names only the first of its sources.
	debugfs, err := paths.SystemProgram("debugfs")
	if err != nil {
		return nil, err
	}
	sources := []string{i.Mirror}
	for _, name := range sourceLists {
		text, err := exec.CommandContext(ctx, debugfs, "-R", "cat /"+name, i.Root()).Output()
		if err != nil {
			return nil, fmt.Errorf("read the sources of image %s: %w", i.Digest.Short(), err)
		}
		for _, m := range aptSource.FindAllSubmatch(text, -1) {
			sources = append(sources, string(m[1]))
		}
	}
	return registry.Parse(registry.Apt, strings.Join(sources, "\n")).Origins, nil
}

// rootBuilt reports whether nobody but root can have written the manifest.
func (i Image) rootBuilt() bool {
	info, err := os.Stat(filepath.Join(i.dir, manifestFile))
	return err == nil && paths.OnlyRootWrites(info)
}

// askHooks have each tool in the finished root say where it fetches from. What a
// recipe has set for root counts, since a guest's commands run as root.
func (b builder) askHooks() (hooks []string, _ error) {
	for _, tool := range registry.Tools {
		hooks = append(hooks, fmt.Sprintf(`--customize-hook=%s sh /dev/fd/3 %s /root 3<"$BUILD/ask" >"$BUILD/answer-%[2]s" 2>/dev/null || true`, enter, tool))
	}
	return hooks, os.WriteFile(filepath.Join(b.dir, "ask"), []byte(registry.Script), 0o600)
}

// registries reads the answers to askHooks.
func (b builder) registries() map[string][]string {
	all := map[string][]string{}
	for _, tool := range registry.Tools {
		answer, _ := os.ReadFile(filepath.Join(b.dir, "answer-"+string(tool))) // a tool that is missing gives none
		if origins := registry.Parse(tool, string(answer)).Origins; len(origins) > 0 {
			all[string(tool)] = origins
		}
	}
	return all
}
