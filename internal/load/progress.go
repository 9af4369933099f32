package load

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// withProgress calls work. Meanwhile, if w is a terminal, it draws there how far work's counter is towards total.
func withProgress(w io.Writer, verb string, total int64, work func(done *atomic.Int64) error) error {
	var done atomic.Int64
	screen, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(screen.Fd())) {
		return work(&done)
	}
	start, quit := time.Now(), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		tick := time.NewTicker(100 * time.Millisecond)
		defer tick.Stop()
		for {
			columns, _, _ := term.GetSize(int(screen.Fd()))
			fmt.Fprint(screen, "\r", bar(verb, done.Load(), total, time.Since(start), columns), "\x1b[K")
			select {
			case <-tick.C:
			case <-quit:
				fmt.Fprint(screen, "\r\x1b[K")
				return
			}
		}
	})
	defer drawing.Wait()
	defer close(quit)
	return work(&done)
}

// bar fits into that many columns, unless they are 0 for unknown.
func bar(verb string, done, total int64, elapsed time.Duration, columns int) string {
	const width = 30
	share := min(1, float64(done)/float64(max(total, 1)))
	line := fmt.Sprintf("%s %3d%% [%-*s] %.0f s", verb, int(share*100), width, strings.Repeat("#", int(share*width)), elapsed.Seconds())
	if columns > 0 {
		line = line[:min(len(line), columns-1)]
	}
	return line
}
