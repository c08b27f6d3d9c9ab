package terminal

import (
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

const redrawEvery = 150 * time.Millisecond

// Progress draws a bar on w until stop is called, which erases it. While measure
// gives no total, or once it is reached, a spinner shows that work goes on.
// Work that ends before the first redraw shows nothing.
func Progress(w io.Writer, label string, measure func() (done, total int64)) (stop func()) {
	ticker, stopped := time.NewTicker(redrawEvery), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		defer ticker.Stop()
		draw(w, Escape(label), measure, ticker.C, stopped)
	})
	return sync.OnceFunc(func() {
		close(stopped)
		drawing.Wait()
	})
}

// draw ignores write errors, since the work does not depend on its picture.
func draw(w io.Writer, label string, measure func() (done, total int64), ticks <-chan time.Time, stopped <-chan struct{}) {
	const steps, spinner = 1000, -1
	var bar *progressbar.ProgressBar
	var shown int64
	erase := func() {
		if bar != nil {
			_, _ = io.WriteString(w, "\r\x1b[K")
		}
	}
	defer erase()
	for {
		select {
		case <-stopped:
			return
		case <-ticks:
		}
		done, total := measure()
		length, position := int64(spinner), int64(0)
		if done < total {
			length, position = steps, int64(float64(done)/float64(total)*(steps-1))
		}
		if length != shown {
			erase()
			shown, bar = length, progressbar.NewOptions64(length,
				progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(label), progressbar.OptionSetWidth(30),
				progressbar.OptionSpinnerType(9), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionShowDescriptionAtLineEnd())
		}
		if length == spinner {
			_ = bar.Add(1)
		} else {
			_ = bar.Set64(position)
		}
	}
}
