package bench_test

import (
	"io"
	"net/http"
	"syscall"
	"testing"

	"github.com/paddock/paddock/internal/bench/benchtest"
	"github.com/paddock/paddock/internal/dev/lab"
)

// withSample holds a stored run of a guest that no longer exists.
func withSample(t *testing.T) *benchtest.Project {
	p := benchtest.NewProject(t).Simple(t, "", "")
	copyIn(t, p, "evidence/testdata/v1")
	p.Sh(t, "mkdir .paddock; mv v1 .paddock/bench")
	return p
}

func TestEvidenceOfVersion1StillOpens(t *testing.T) {
	p := withSample(t)
	p.Bench(t, "ls").Want(t, 0, "faster", "refused: it touches frozen files")
	p.Bench(t, "compare", "sample").Want(t, 0, "emulated", "improvement")
	p.Bench(t, "dashboard", "--out", "page.html").Want(t, 0)
	benchtest.WantText(t, p.Sh(t, "cat page.html"), "improvement", lab.WebName, "[redacted TOKEN]")
}

func TestNewerOrDamagedEvidenceIsRefusedAndLeftAlone(t *testing.T) {
	const digests = "find .paddock/bench -type f | sort | xargs sha256sum"
	for _, c := range []struct{ file, edit, want string }{
		{"run.json", `s/"version": 1/"version": 3/`, "written by a newer Paddock"},
		{"trials/002/trial.json", `s/"version": 1/"version": 3/`, "written by a newer Paddock"},
		{"trials/002/trial.json", `9,$d`, "is damaged"},
	} {
		p := withSample(t)
		p.Sh(t, `sed -i "$2" .paddock/bench/sample/"$1"`, c.file, c.edit)
		before := p.Sh(t, digests)
		for _, args := range [][]string{{"ls"}, {"compare", "sample"}, {"try", "sample", "."}, {"resume", "sample"}, {"baseline", "sample", "--profile", "local"}} {
			p.Bench(t, args...).Want(t, 1, c.file, c.want)
		}
		p.Bench(t, "dashboard", "--out", "page.html").Want(t, 0)
		if benchtest.WantText(t, p.Sh(t, "cat page.html"), c.want); p.Sh(t, digests) != before {
			t.Errorf("%s: the evidence was changed", c.file)
		}
	}
}

func TestDashboardServesOnlyLoopback(t *testing.T) {
	p := withSample(t)
	server := p.Start(t, "dashboard", "--port", "8123")
	get := func(address, host string) (status int, page string) {
		request, _ := http.NewRequest(http.MethodGet, "http://"+address+":8123/", nil)
		request.Host = host
		response, err := new(http.Transport).RoundTrip(request)
		if err != nil {
			return 0, ""
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(body)
	}
	lab.WaitFor(t, "the dashboard", func() bool { status, _ := get("127.0.0.1", ""); return status == http.StatusOK })
	if status, _ := get("127.0.0.1", lab.RebindName); status != http.StatusForbidden {
		t.Errorf("under another name it answers %d", status)
	}
	if status, _ := get(lab.Operator.Addr.String(), "localhost"); status != 0 {
		t.Errorf("on the LAN's address it answers %d", status)
	}
	p.Sh(t, "rm -r .paddock")
	_, page := get("127.0.0.1", "localhost:8123")
	benchtest.WantText(t, page, "No runs yet")
	server.Signal(syscall.SIGINT)
	server.Wait().Want(t, 0, "http://127.0.0.1:8123/")
}
