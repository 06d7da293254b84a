package gateway

import "net/http"

func (g *gateway) adminHandler() http.Handler {
	// WIRE admin.New HERE
	mux := http.NewServeMux()
	mux.Handle("/checkpoints/", g.engine.Checkpoints())
	mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, r *http.Request) {
		if g.draining.Load() || g.engine.Ready(r.Context()) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return mux
}
