//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

// profileHook joins cmd/semel through a build overlay, so the tree and the shipped binary have no trace of it.
const profileHook = `package main

import (
	"net/http"
	"net/http/pprof"
)

func init() {
	go http.ListenAndServe(%q, http.HandlerFunc(pprof.Profile))
}
`

// profile writes one CPU profile of the selected workloads, run one after another.
func profile(l *lab, selected []part) error {
	var workloads []workload
	for _, p := range selected {
		if w, ok := map[string]workload{"limits": reads(), "keys": newKeys(), "replays": replays(l.records)}[p.name]; ok {
			workloads = append(workloads, w)
		}
	}
	if len(workloads) == 0 {
		return errors.New("-profile needs -run to select limits, keys or replays")
	}
	hook, err := l.newProcess("hook")
	if err != nil {
		return err
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(l.root, "cmd", "semel", "profile_hook.go"): hook.path("hook.go")}})
	if err := errors.Join(os.WriteFile(hook.path("hook.go"), fmt.Appendf(nil, profileHook, hook.addr), 0o600), os.WriteFile(hook.path("overlay.json"), overlay, 0o600)); err != nil {
		return err
	}
	if err := l.build("-overlay", hook.path("overlay.json")); err != nil {
		return err
	}
	p, err := l.startWithRecords(l.records)
	if err != nil {
		return err
	}
	each := time.Duration(l.rounds) * l.duration
	var samples []byte
	var group errgroup.Group
	group.Go(func() (err error) {
		samples, err = fetch(l.ctx, fmt.Sprintf("http://%s/?seconds=%d", hook.addr, len(workloads)*int(each.Seconds())))
		return err
	})
	for _, w := range workloads {
		got, err := l.load(&side{"the profile", p, w}, each)
		if err != nil {
			return err
		}
		log.Printf("%.0f/s, %.1f µs of CPU each", got.rate, got.cpu)
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return os.WriteFile(l.profile, samples, 0o644)
}
