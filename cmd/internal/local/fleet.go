package local

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// process is what a fleet needs of a supervise.Child.
type process interface {
	PID() int
	Retire()
	Stop()
	Done() <-chan struct{}
}

// fleet owns the compute nodes, and is metad's scaler.
type fleet struct {
	clusterv1.UnimplementedScalerServiceServer

	dir     string
	launch  func(id, dir string, g group) process
	console *log.Logger
	reapers sync.WaitGroup

	mu sync.Mutex
	// A number stays in use until its process has exited and its folder is gone.
	nodes  map[slot]*fleetNode
	closed bool
}

type fleetNode struct {
	process
	leaving, readOnly bool
}

// group is a compute group.
type group struct {
	name     string
	readOnly bool
}

// slot is a node's place in its group.
type slot struct {
	group  string
	number int
}

func (s slot) id() string {
	if s.group == model.DefaultGroup {
		return fmt.Sprint("node-", s.number)
	}
	return fmt.Sprint(s.group, ".node-", s.number)
}

// planResize returns the numbers to start and to stop so that want nodes stay. leaving has every number in use.
func planResize(leaving map[int]bool, want int) (start, stop []int) {
	staying := 0
	for _, number := range slices.Sorted(maps.Keys(leaving)) {
		// Stopping a retired node again makes sure that it leaves, even if metad died before telling it to.
		if leaving[number] || staying == want {
			stop = append(stop, number)
		} else {
			staying++
		}
	}
	for number := 1; staying+len(start) < want; number++ {
		if _, used := leaving[number]; !used {
			start = append(start, number)
		}
	}
	return start, stop
}

func (f *fleet) Resize(_ context.Context, req *clusterv1.ResizeRequest) (*clusterv1.ResizeResponse, error) {
	if req.GetNodes() > maxNodes {
		return nil, status.Errorf(codes.InvalidArgument, "the number of nodes must be from 1 to %d", maxNodes)
	}
	g := group{model.Group(req), req.GetReadOnly()}
	if err := model.CheckGroup(g.name); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &clusterv1.ResizeResponse{}, f.resize(g, int(req.GetNodes()))
}

func (f *fleet) resize(g group, want int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return status.Error(codes.FailedPrecondition, "the cluster is stopping")
	}
	leaving := make(map[int]bool, len(f.nodes))
	for s, n := range f.nodes {
		if s.group != g.name {
			continue
		}
		leaving[s.number] = n.leaving
		if g.readOnly && !n.readOnly && !n.leaving && want > 0 {
			return status.Errorf(codes.FailedPrecondition, "group %s has nodes that may write: scale it to 0 first", g.name)
		}
		g.readOnly = g.readOnly || n.readOnly && !n.leaving
	}
	start, stop := planResize(leaving, want)
	for _, number := range stop {
		n := f.nodes[slot{g.name, number}]
		n.leaving = true
		n.Stop()
	}
	for _, number := range start {
		s := slot{g.name, number}
		f.console.Printf("Starting %s", s.id())
		n := &fleetNode{process: f.launch(s.id(), filepath.Join(f.dir, s.id()), g), readOnly: g.readOnly}
		f.nodes[s] = n
		f.reapers.Go(func() { f.reap(s, n) })
	}
	return nil
}

// Retire accepts any id: a node that the fleet does not know is one that it will not restart.
func (f *fleet) Retire(_ context.Context, req *clusterv1.RetireRequest) (*clusterv1.RetireResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s, n := range f.nodes {
		if s.id() == req.GetNodeId() {
			n.leaving = true
			n.Retire()
		}
	}
	return &clusterv1.RetireResponse{}, nil
}

// reap frees a node's number after its last exit. Only a node that stops with the whole cluster keeps its folder.
func (f *fleet) reap(s slot, n *fleetNode) {
	<-n.Done()
	f.mu.Lock()
	left := n.leaving
	f.mu.Unlock()
	if id := s.id(); left {
		f.console.Printf("%s has left", id)
		if err := os.RemoveAll(filepath.Join(f.dir, id)); err != nil {
			f.console.Printf("Could not remove the folder of %s: %v", id, err)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.nodes, s)
}

// pids returns the process of each node that is meant to stay; 0 while it has none.
func (f *fleet) pids() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	pids := make(map[string]int, len(f.nodes))
	for s, n := range f.nodes {
		if !n.leaving {
			pids[s.id()] = n.PID()
		}
	}
	return pids
}

// close stops every node and waits for them.
func (f *fleet) close() {
	f.mu.Lock()
	f.closed = true
	for _, n := range f.nodes {
		n.Stop()
	}
	f.mu.Unlock()
	f.reapers.Wait()
}
