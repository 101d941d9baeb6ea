package secrets

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"go/build"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/ssh"
)

// generate makes token bodies at run time, so that this file passes the scan.
func generate(a alphabet, n int) string {
	random := rand.New(rand.NewPCG(uint64(a), uint64(n)))
	var s []byte
	for len(s) < n {
		if c := byte(random.Uint32()); classes()[c]&a != 0 {
			s = append(s, c)
		}
	}
	return string(s)
}

func githubToken() string { return "ghp_" + generate(alnum, 36) }

func pemKeys(t testing.TB) (pkcs8, openssh string) {
	key := ed25519.NewKeyFromSeed([]byte(generate(alnum, ed25519.SeedSize)))
	der, err1 := x509.MarshalPKCS8PrivateKey(key)
	block, err2 := ssh.MarshalPrivateKey(key, "")
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), string(pem.EncodeToMemory(block))
}

func scanText(t testing.TB, name, text string) (found []string) {
	t.Helper()
	list, err := Scan(name, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range list {
		found = append(found, strings.TrimPrefix(f.String(), name+":"))
	}
	return found
}

func TestEveryFormatIsFoundWhereverItStands(t *testing.T) {
	for _, f := range formats {
		token := f.prefix + generate(f.body, f.min)
		for _, text := range []string{"@", "key = '@'\n", `{"key":"@"}`, "\x00\xff@\x00", `"a\n@"`, "?next=token%3D@&", "KEY=@\r\n"} {
			got, err := Scan("file", strings.NewReader(strings.Replace(text, "@", token, 1)))
			want := []Finding{{"file", 1, f.kind, FingerprintOf([]byte(token))}}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("%s in %q: got %v, %v", f.prefix, text, got, err)
			}
		}
		if got := scanText(t, "file", f.prefix+strings.Repeat("x", f.min)); got != nil {
			t.Errorf("%sxxx: %v", f.prefix, got)
		}
	}
}

// asUTF16 encodes ASCII text as PowerShell's > does.
func asUTF16(text string) string {
	return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
}

func TestScan(t *testing.T) {
	pkcs8, openssh := pemKeys(t)
	inJSON, _ := json.Marshal(map[string]string{"private_key": pkcs8})
	password := generate(alnum, 24)
	for _, c := range []struct{ name, text, want string }{
		{"notes.txt", "one\ntwo\n" + openssh, "3: private key"},
		{"service-account.json", string(inJSON), "1: private key"},
		{"values.yaml", "key: |\n  " + strings.ReplaceAll(pkcs8, "\n", "\r\n  "), "2: private key"},
		{"notepad.txt", asUTF16("one\r\n" + githubToken()), "2: GitHub token"},
		{"long.txt", asUTF16(strings.Repeat("\n", windowSize) + openssh), fmt.Sprint(windowSize+1, ": private key")},
		{"cut-short.pem", openssh[:150], "1: private key"},
		{"parser.go", `const header = "-----BEGIN PRIVATE KEY-----"`, ""},
		{"manual.md", strings.Replace(openssh, "\n-----END", "...\n-----END", 1), ""},
		{"cert.pem", strings.ReplaceAll(pkcs8, "PRIVATE KEY", "CERTIFICATE"), ""},
		{"deploy.sh", "AWS_SECRET_ACCESS_KEY=" + generate(alnum, 40), "1: AWS secret key"},
		{"app.config", "Name=a;AccountKey=" + generate(alnum, 86) + "==;", "1: Azure storage key"},
		{"manual.md", "AKIAIOSFODNN7EXAMPLE", ""},
		{"twice.txt", githubToken() + "\n" + githubToken(), "1: GitHub token"},
		{"prose.md", "task-" + generate(alnum, 48) + " hf_hub_download_with_a_rather_long_name_here", ""},

		{"p/.env", "DEBUG=1\n", " environment file"},
		{".env.local", "# keys\nexport DB_PASSWORD=\"hunter2\"\nGH_TOKEN=" + githubToken(), "2: secret variable|3: GitHub token"},
		{".env", "# nothing yet\n\n", ""},
		{".env.example", "API_KEY=changeme\n", ""},
		{".env.example", "API_KEY=" + githubToken(), "1: GitHub token"},
		{"home/.netrc", "machine a login b password c\n", " credentials file"},
		{".aws/credentials", "[default]\n", " credentials file"},
		{"credentials", "[default]\n", ""},
		{".npmrc", "save-exact=true\n//host/:_authToken=${NPM_TOKEN}\n", ""},
		{".npmrc", "save-exact=true\n//host/:_authToken=hunter2\n", "2: secret variable"},
		{"id_ed25519", "in some other format", " private key"},
		{"id_ed25519.pub", "ssh-ed25519 AAAA", ""},
		{"signing.p12", "\x30\x82", " key store"},

		{"p/.git/config", "[remote \"origin\"]\n\turl = https://me:hunter2@example.com/p.git\n", "2: password in a URL"},
		{".git/modules/a/config", "url = https://" + password + "@example.com/p.git", "1: password in a URL"},
		{"p.git/config", "url = https://x:" + githubToken() + "@example.com/p.git", "1: GitHub token"},
		{".git/config", "[http]\n\textraheader = AUTHORIZATION: basic " + password, "2: authorization header"},
		{".git/config", "url = ssh://git@example.com:22/p.git\nurl = https://me@example.com/p.git", ""},
		{"manual.md", "postgres://user:password@db.internal/app", ""},
		{"settings.py", "postgres://app:" + password + "@db.internal/app", "1: password in a URL"},

		{"p/tls/testdata/key.pem", pkcs8, ""},
		{"p/tls_test.go", pkcs8, ""},
		{"p/tests/certs/server.key", pkcs8, ""},
		{"p/testdata/recorded.yaml", githubToken(), "1: GitHub token"},
		{"test/server.key", pkcs8, "1: private key"},
		{"p/test/id_ed25519", openssh, "1: private key"},
		{"p/test/.env", "A=1", " environment file"},
	} {
		if got := strings.Join(scanText(t, c.name, c.text), "|"); got != c.want {
			t.Errorf("%s holding %.50q: got %q, want %q", c.name, c.text, got, c.want)
		}
	}
}

func TestAFileSentByItselfIsStillKnownByItsPlace(t *testing.T) {
	const text = "url = https://me:hunter2@example.com/p.git\n"
	for source, want := range map[string]int{"/home/me/.kube/config": 1, "/home/me/p/.git/config": 1, "/home/me/.env": 1, "/home/me/p/config": 0} {
		got, err := ScanFrom(source, "config", strings.NewReader(text))
		if err != nil || len(got) != want || want > 0 && got[0].Path != "config" {
			t.Errorf("%s: got %v, %v", source, got, err)
		}
	}
}

func TestWindowEdgesHideNothing(t *testing.T) {
	_, key := pemKeys(t)
	for _, secret := range []string{githubToken(), strings.TrimSpace(key)} {
		for _, edge := range []int{windowSize - lookAhead, windowSize, 2*(windowSize-lookAhead) - lookBehind} {
			for at := edge - 45; at <= edge+2; at++ {
				text := strings.Repeat("\n", at) + secret + strings.Repeat(" ", lookAhead)
				got, err := Scan("f", iotest.HalfReader(strings.NewReader(text)))
				if err != nil || len(got) != 1 || got[0].Line != at+1 || got[0].Fingerprint != FingerprintOf([]byte(secret)) {
					t.Fatalf("%.10s at %d: got %v, %v", secret, at, got, err)
				}
			}
		}
	}
}

func TestAFileThatCannotBeReadDoesNotPass(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("so far so good"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := Scan("f", broken); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestFindingsAreCapped(t *testing.T) {
	var text strings.Builder
	for body := range slices.Chunk([]byte(generate(alnum, 36*2*maxFindings)), 36) {
		text.WriteString("ghp_" + string(body) + "\n")
	}
	if got := scanText(t, "f", text.String()); len(got) != maxFindings {
		t.Errorf("got %d findings", len(got))
	}
}

func TestOrdinaryTreesPass(t *testing.T) {
	for _, dir := range []string{"..", "../../cmd", "../../e2e", build.Default.GOROOT + "/src"} {
		found, files, err := ScanTree("tree", os.DirFS(dir))
		if err != nil || len(found) > 0 || files == 0 {
			t.Errorf("%s: %v in %d files, %v", dir, found, files, err)
		}
	}
}

func TestScanEnv(t *testing.T) {
	got := ScanEnv([]string{
		"ANYTHING=" + githubToken(), "PGPASSWORD=hunter2", "DATABASE_URL=postgres://app:hunter3@db/app",
		"TERM=xterm", "KEY_FILE=/etc/key", "MAX_TOKENS=4096", "MONKEY=business", "API_KEY=", "API_KEY=" + PlaceholderPrefix + "api", "BARE",
	})
	want := []Finding{
		{"$ANYTHING", 0, "GitHub token", FingerprintOf([]byte(githubToken()))},
		{"$PGPASSWORD", 0, "secret variable", "sha256:f52fbd32b2b3"}, // printf hunter2 | sha256sum
		{"$DATABASE_URL", 0, "password in a URL", FingerprintOf([]byte("hunter3"))},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRedact(t *testing.T) {
	for text, want := range map[string]string{
		"Authorization: " + githubToken(): "Authorization: [" + string(FingerprintOf([]byte(githubToken()))) + "]",
		"https://me:hunter2@host/":        "https://me:[sha256:f52fbd32b2b3]@host/",
		"--password=hunter2":              "--password=[sha256:f52fbd32b2b3]",
		"make test":                       "make test",
	} {
		if got := Redact(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// FuzzScan checks that no text before a token can hide it.
func FuzzScan(f *testing.F) {
	key, _ := pemKeys(f)
	for _, seed := range []string{"", key, key[:30], "://a:b@", "secret_access_key", "AccountKey=", "authorization:", "%"} {
		f.Add(".env", seed)
		f.Add(".git/config", seed)
	}
	want := FingerprintOf([]byte(githubToken()))
	f.Fuzz(func(t *testing.T, name, text string) {
		scanText(t, name, text)
		Redact(text)
		found, _ := Scan("f", strings.NewReader(text+"\n"+githubToken()))
		if len(found) < maxFindings && !slices.ContainsFunc(found, func(f Finding) bool { return f.Fingerprint == want }) {
			t.Errorf("the token is hidden behind %q", text)
		}
	})
}

func BenchmarkScan(b *testing.B) {
	random := make([]byte, 16<<20)
	rand.NewChaCha8([32]byte{}).Read(random)
	source, err := os.ReadFile(build.Default.GOROOT + "/src/net/http/server.go")
	if err != nil {
		b.Fatal(err)
	}
	for name, data := range map[string][]byte{
		"random": random,
		"source": bytes.Repeat(source, 128),
		"base64": base64.StdEncoding.AppendEncode(nil, random),
		"zeros":  make([]byte, len(random)),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if _, err := Scan("f", bytes.NewReader(data)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestKnownValuesAreRedacted(t *testing.T) {
	want := "--pw=[" + FingerprintOf([]byte("a hello")) + "] [" + FingerprintOf([]byte("a")) + "]"
	if got := Redact("--pw=a hello a", "", "a", "a hello"); got != string(want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
