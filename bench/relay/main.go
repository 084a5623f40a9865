// Command relay makes a server on loopback seem distant, for the benchmark. It delays each
// request, and counts how many were made in a row.
//
//	relay PORT DELAY
//
// It prints its own port, and ends with its standard input. GET /_relay answers with the
// requests since the last such call.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"sync"
	"time"
)

// request is one that has been answered.
type request struct {
	What       string
	Start, End time.Time
}

type relay struct {
	proxy *httputil.ReverseProxy
	delay time.Duration

	mu       sync.Mutex
	answered []request // in the order of their ends
}

func (r *relay) ServeHTTP(w http.ResponseWriter, incoming *http.Request) {
	if incoming.URL.Path == "/_relay" {
		r.report(w)
		return
	}
	start := time.Now()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.answered = append(r.answered, request{incoming.Method + " " + incoming.URL.String() + " " + incoming.Header.Get("Range"), start, time.Now()})
	}()
	time.Sleep(r.delay)
	r.proxy.ServeHTTP(w, incoming)
}

func (r *relay) report(w io.Writer) {
	time.Sleep(2 * r.delay) // for requests whose client has not waited
	r.mu.Lock()
	defer r.mu.Unlock()
	// The longest chain of requests that do not overlap always takes the next to end.
	var inARow int
	var end time.Time
	for _, each := range r.answered {
		// A client can have its answer a moment before the relay notes the end.
		if each.Start.Add(r.delay / 10).After(end) {
			inARow++
			end = each.End
		}
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"in_a_row": inARow, "requests": r.answered})
	r.answered = []request{}
}

// buffers spares the relay garbage, since it shares the cores with what is measured.
type buffers struct{ sync.Pool }

const bufferBytes = 256 << 10

func (b *buffers) Get() []byte  { return b.Pool.Get().(*[bufferBytes]byte)[:] }
func (b *buffers) Put(p []byte) { b.Pool.Put((*[bufferBytes]byte)(p)) }

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: relay PORT DELAY")
	}
	delay, err := time.ParseDuration(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	proxy := &httputil.ReverseProxy{
		// The Host header stays, since it is signed.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = net.JoinHostPort("127.0.0.1", os.Args[1])
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: 512, DisableCompression: true, WriteBufferSize: 64 << 10},
		BufferPool: &buffers{sync.Pool{New: func() any { return new([bufferBytes]byte) }}},
		ErrorLog:   log.New(io.Discard, "", 0),
	}
	go func() { log.Fatal(http.Serve(listener, &relay{proxy: proxy, delay: delay, answered: []request{}})) }()
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	_, _ = io.Copy(io.Discard, os.Stdin)
}
