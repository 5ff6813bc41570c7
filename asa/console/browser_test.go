package console_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
)

// A browser is one tab of a real Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(need.Program(t, "chromium")), chromedp.DisableGPU, chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	check(t, chromedp.Do(ctx, chromedp.EmulateViewport(1440, 860)))
	faults, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range faults {
			if err == nil && message.Type == chromedp.ConsoleException {
				t.Errorf("the page threw: %s", message.Text)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-done
	})
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	check(b.t, chromedp.Do(ctx, steps...))
}

func eval[T any](b browser, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	check(b.t, err)
	return value
}

// until waits for a script to be true.
func (b browser) until(script string) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); !eval[bool](b, "Boolean("+script+")"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.shoot("failed")
			b.t.Fatalf("never true: %s\nThe page says:\n%s", script, eval[string](b, "document.body.innerText"))
		}
	}
}

// find is the script for the first visible element that fits a selector and holds a text.
func find(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => e.checkVisibility() && e.textContent.includes(%q))", selector, text)
}

func (b browser) see(selector, text string) {
	b.t.Helper()
	b.until(find(selector, text))
}

func (b browser) gone(selector string) {
	b.t.Helper()
	b.until("!" + find(selector, ""))
}

// press uses a button from the keyboard, once it can be used.
func (b browser) press(within, label string) {
	b.t.Helper()
	b.until("(e => e && (e.focus(), true))(" + find(within+` button:enabled:not([aria-disabled="true"])`, label) + ")")
	b.keys("\r")
}

func (b browser) keys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// shoot saves a picture if TENDRIL_TEST_PICTURES names a directory.
func (b browser) shoot(name string) {
	if dir := os.Getenv("TENDRIL_TEST_PICTURES"); dir != "" {
		picture := must.Get(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))
		check(b.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600))
	}
}
