package sandbox_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

func TestACallbackAnswersQuestions(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	port := server.URL[strings.LastIndex(server.URL, ":"):]
	p := profile(t)
	p.Network.Ask = []profiles.Text{{Value: "*.test"}}
	p.Network.UpstreamProxy.Value = "none"
	for _, name := range []string{"yes.test", "no.test", "late.test"} {
		p.Network.Hosts = append(p.Network.Hosts, profiles.Pair{Name: name, Value: "127.0.0.1"})
	}
	const script = `for h in yes yes no no late late
		do curl -s -o /dev/null -w '%%{http_code} ' http://$h.test%s; done`
	cmd := sandbox.Command(p, "sh", "-c", fmt.Sprintf(script, port))
	var mutex sync.Mutex
	var asked []string
	cmd.Ask = func(ctx context.Context, q sandbox.Question) sandbox.Answer {
		name := strings.TrimSuffix(q.Target, ".test"+port)
		mutex.Lock()
		asked = append(asked, name)
		mutex.Unlock()
		if name == "late" {
			// An operator is quicker, and the yes that follows changes nothing.
			if err := cmd.Revoke(q.Target); err != nil {
				t.Error(err)
			}
			<-ctx.Done()
		}
		return sandbox.Answer{Allow: name != "no"}
	}
	output, _, err := cmd.Output(t.Context())
	if want := "200 200 403 403 403 403 "; err != nil || string(output) != want {
		t.Errorf("got %q and %v, want %q", output, err, want)
	}
	mutex.Lock()
	defer mutex.Unlock()
	if want := []string{"yes", "no", "no", "late"}; !slices.Equal(asked, want) {
		t.Errorf("it asked about %q, want %q", asked, want)
	}
}
