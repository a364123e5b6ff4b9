package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"
)

// service stands in for someone else's API. It takes 100 ms over an answer, allows 50
// requests a second, is too busy for parcel 7 at first, and has lost parcel 13.
type service struct {
	mu      sync.Mutex
	second  int64
	served  int
	refused bool
}

func startService() *httptest.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /grams/{id}", &service{})
	return httptest.NewServer(mux)
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch id, err := strconv.Atoi(r.PathValue("id")); {
	case !s.admit(id):
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	case err != nil || id == 13:
		http.NotFound(w, r)
	default:
		time.Sleep(100 * time.Millisecond)
		fmt.Fprintln(w, 250*id)
	}
}

func (s *service) admit(id int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now().Unix(); now != s.second {
		s.second, s.served = now, 0
	}
	if id == 7 && !s.refused {
		s.refused = true
		return false
	}
	s.served++
	return s.served <= 50
}
