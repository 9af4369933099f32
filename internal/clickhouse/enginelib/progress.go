package enginelib

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/term"
)

// meter reports the bytes done until stop is called: on a terminal in one line that it redraws, elsewhere in plain lines.
func meter(w io.Writer, label string, done func() int64) (stop func()) {
	every, format, last := 3*time.Second, "  %s: %d MB, %.0f s\n", ""
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		every, format, last = 200*time.Millisecond, "\r  %s: %d MB, %.0f s\x1b[K", "\n"
	}
	start := time.Now()
	show := func() { fmt.Fprintf(w, format, label, done()/1e6, time.Since(start).Seconds()) }

	quit := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		tick := time.NewTicker(every)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				show()
			case <-quit:
				return
			}
		}
	})
	return func() {
		close(quit)
		wg.Wait()
		show()
		fmt.Fprint(w, last)
	}
}

// largestFile returns the size of the largest file at or under root. Files may come and go meanwhile.
func largestFile(root string) (size int64) {
	_ = filepath.Walk(root, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil && !info.IsDir() {
			size = max(size, info.Size())
		}
		return nil
	})
	return size
}
