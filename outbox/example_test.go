package outbox_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/semel/semel/outbox"
)

func Example() {
	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Println("the API got", string(body))
	}))
	defer api.Close()
	folder, _ := os.MkdirTemp("", "outbox")
	defer os.RemoveAll(folder)

	box, err := outbox.Open(filepath.Join(folder, "outbox.db"))
	if err != nil {
		log.Panic(err)
	}
	defer box.Close()

	ctx, job := context.Background(), outbox.Job{URL: api.URL + "/events", Batch: 100}
	if err := box.Add(ctx, job, []byte(`{"id":"e1"}`), []byte(`{"id":"e2"}`)); err != nil {
		log.Panic(err)
	}
	// From here on, the events survive a crash. A service would run this once, with Follow set.
	done, err := box.Deliver(ctx, job, outbox.Options{Header: http.Header{"Authorization": {"Bearer demo"}}})
	fmt.Println("delivered", done.Delivered, err)
	// Output:
	// the API got {"events":[{"id":"e1"},{"id":"e2"}]}
	// delivered 2 <nil>
}

func ExampleOutbox_Import() {
	folder, _ := os.MkdirTemp("", "outbox")
	defer os.RemoveAll(folder)
	box, err := outbox.Open(filepath.Join(folder, "outbox.db"))
	if err != nil {
		log.Panic(err)
	}
	defer box.Close()

	job := outbox.Job{URL: "https://api.example.com/v1/tickets", Name: "migration"}
	for _, file := range []string{`[{"n":1}, {"n":2}]`, `[{"n":0}, {"n":1}, {"n":2}]`} {
		imported, err := box.Import(context.Background(), job, strings.NewReader(file))
		if err != nil {
			log.Panic(err)
		}
		fmt.Printf("%d new, %d queued already\n", imported.New, imported.Queued)
	}
	// Output:
	// 2 new, 0 queued already
	// 1 new, 2 queued already
}
