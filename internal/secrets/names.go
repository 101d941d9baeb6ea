package secrets

import (
	"bytes"
	"path"
	"slices"
	"strings"
)

// A description is what a file's name tells about it.
type description struct {
	is        Kind // set if the file is a credential whatever it holds
	detectors []detector
}

// credentialFiles are where well-known programs keep their logins.
var credentialFiles = []string{
	".netrc", "_netrc", ".git-credentials", ".pgpass", ".vault-token",
	".aws/credentials", ".azure/msal_token_cache.json", "application_default_credentials.json", "gcloud/credentials.db",
	".kube/config", ".docker/config.json", "gh/hosts.yml", ".cargo/credentials.toml", "credentials.tfrc.json",
	".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", "huggingface/token",
}

func describe(name string) description {
	name = "/" + strings.TrimPrefix(path.Clean(name), "/")
	base := path.Base(name)
	settings := []detector{tokens, privateKeys, urlPasswords(anyPassword), variables}
	switch {
	case isGitSettings(name):
		return description{"", []detector{tokens, urlPasswords(anyPassword), authHeaders}}
	case isFixture(name):
		return description{"", []detector{tokens}}
	case isEnvFile(base):
		return description{"environment file", settings}
	case slices.ContainsFunc(credentialFiles, func(f string) bool { return strings.HasSuffix(name, "/"+f) }):
		return description{"credentials file", settings}
	case slices.Contains([]string{".npmrc", ".pypirc", ".envrc", ".my.cnf", ".s3cfg"}, base):
		return description{"", settings}
	case isSSHKey(base) || path.Ext(base) == ".ppk":
		return description{privateKey, []detector{privateKeys}}
	case slices.Contains([]string{".p12", ".pfx", ".jks", ".kdbx"}, path.Ext(base)):
		return description{"key store", nil}
	}
	return description{"", []detector{tokens, privateKeys, urlPasswords(generatedPassword)}}
}

// isGitSettings covers a repository, its submodules and worktrees, and a bare one.
func isGitSettings(name string) bool {
	switch path.Base(name) {
	case "config", "config.worktree", "FETCH_HEAD":
		return strings.Contains(name, ".git/")
	case ".gitmodules", ".gitconfig":
		return true
	}
	return false
}

func isEnvFile(base string) bool {
	if base != ".env" && !strings.HasPrefix(base, ".env.") {
		return false
	}
	return !slices.Contains([]string{".example", ".sample", ".template", ".dist", ".defaults", ".schema"}, path.Ext(base))
}

func isSSHKey(base string) bool {
	return slices.Contains([]string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}, strings.TrimSuffix(base, "_sk"))
}

// isFixture reports whether a file belongs to a project's tests. Any project
// that speaks TLS or SSH keeps well-formed private keys there, which guard
// nothing. Issued tokens count there as anywhere.
func isFixture(name string) bool {
	folders, base := strings.Split(path.Dir(name), "/"), path.Base(name)
	if strings.Contains(base, "_test.go") || slices.ContainsFunc(folders, func(f string) bool {
		return f == "testdata" || f == "fixtures" || f == "__fixtures__"
	}) {
		return true
	}
	// People also call a scratch folder "test", so that name excuses less: not
	// the top of the tree, and not a file that is a credential by name.
	return slices.Contains([]string{".pem", ".key"}, path.Ext(base)) &&
		slices.ContainsFunc(folders[min(2, len(folders)):], func(f string) bool { return f == "test" || f == "tests" })
}

// saysSomething reports whether text has more than blank lines and comments.
func saysSomething(text []byte) bool {
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			return true
		}
	}
	return false
}
