package hub

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	maxAttempts  = 6
	maxRedirects = 10
	// maxPause is the longest that we wait, in silence, when the hub asks us to.
	maxPause = time.Minute
)

// firstPause doubles with each failed attempt.
var firstPause = 500 * time.Millisecond

var errRedirects = errors.New("too many redirects")

type client struct {
	environment
	http      http.Client
	impatient bool // it tries nothing twice
}

func newClient(env environment) *client {
	return &client{environment: env, http: http.Client{CheckRedirect: checkRedirect}}
}

// checkRedirect keeps the token for the hub alone. Go would pass it to subdomains and other ports.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errRedirects
	}
	for _, earlier := range via {
		if earlier.URL.Scheme != next.URL.Scheme || earlier.URL.Host != next.URL.Host {
			next.Header.Del("Authorization")
		}
	}
	return nil
}

// A passingError is a failure that another attempt may not meet.
type passingError struct {
	error
	pause time.Duration // what the server asked for
}

func (e passingError) Unwrap() error { return e.error }

// retry repeats attempt, with back-off, while it fails in passing.
// An attempt that advanced starts the count again.
func (c *client) retry(ctx context.Context, attempt func() (advanced bool, err error)) error {
	for failures := 0; ; failures++ {
		advanced, err := attempt()
		if advanced {
			failures = 0
		}
		var passing passingError
		switch {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case !errors.As(err, &passing) || c.impatient:
			return err
		case passing.pause > maxPause:
			return fmt.Errorf("%w; try again in %s", err, passing.pause)
		case failures+1 == maxAttempts:
			return fmt.Errorf("%w (tried %d times)", err, maxAttempts)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(passing.pause, firstPause<<failures)):
		}
	}
}

// get asks the hub for a path, from a byte offset on, and hands a good response to consume.
// It gives up when nothing arrives for the timeout.
func (c *client) get(ctx context.Context, path string, offset int64, timeout time.Duration, consume func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("nothing arrived for %s", timeout)) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.endpoint.String()+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "qeval")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := c.http.Do(request)
	if err != nil {
		return c.connectionError(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		return c.statusError(response)
	}
	response.Body = watchedBody{response.Body, func() { watchdog.Reset(timeout) }}
	return consume(response)
}

// A watchedBody reports each read, and marks its failures as passing, unlike a disk's.
type watchedBody struct {
	io.ReadCloser
	alive func()
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.alive()
	if err != nil && !errors.Is(err, io.EOF) {
		err = passingError{error: fmt.Errorf("the connection broke: %w", err)}
	}
	return n, err
}

func (c *client) connectionError(err error) error {
	// After a redirect the address is signed, and so a secret.
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		err = withAddress.Err
	}
	err = fmt.Errorf("cannot reach %s: %w", c.endpoint.Host, err)
	dns, isDNS := errors.AsType[*net.DNSError](err)
	if isDNS && !dns.IsTimeout || errors.As(err, new(*tls.CertificateVerificationError)) || errors.Is(err, errRedirects) {
		return err
	}
	return passingError{error: err}
}

const gatedAdvice = "the repository is gated: accept its terms on its page, and set HF_TOKEN to a token of that account"

func (c *client) statusError(response *http.Response) error {
	status, code := response.StatusCode, response.Header.Get("X-Error-Code")
	var advice string
	switch {
	case code == "GatedRepo":
		advice = gatedAdvice
	case code == "RevisionNotFound":
		advice = "there is no such revision: check the branch, tag or commit after the @"
	case status == http.StatusUnauthorized && c.token == "":
		advice = "the repository is private or does not exist: check its name, or set HF_TOKEN"
	case status == http.StatusUnauthorized:
		advice = "the token was not accepted: check the repository's name, and renew HF_TOKEN or run hf auth login"
	case status == http.StatusForbidden:
		advice = "access is denied: ask for it on the repository's page, and check that HF_TOKEN may read it"
	case status == http.StatusNotFound:
		advice = "check the spelling of the name, and for a private repository set HF_TOKEN"
	case status == http.StatusTooManyRequests:
		advice = "wait, or set HF_TOKEN for a higher rate limit"
	default:
		advice = "try again later, or check HF_ENDPOINT"
	}
	err := fmt.Errorf("%s answered %d %s; %s", response.Request.URL.Host, status, http.StatusText(status), advice)
	if status == http.StatusTooManyRequests {
		return passingError{err, requestedPause(response.Header.Get("Retry-After"), response.Header.Get("RateLimit"))}
	}
	if status == http.StatusRequestTimeout || status >= http.StatusInternalServerError {
		return passingError{err, requestedPause(response.Header.Get("Retry-After"), "")}
	}
	return err
}

// The hub's RateLimit header is like "api";r=0;t=55, where t is the seconds until a reset.
var resetPattern = regexp.MustCompile(`(?:^|;)\s*t=(\d+)`)

func requestedPause(retryAfter, rateLimit string) time.Duration {
	if date, err := http.ParseTime(retryAfter); err == nil {
		return time.Until(date).Round(time.Second)
	}
	if reset := resetPattern.FindStringSubmatch(rateLimit); reset != nil {
		retryAfter = cmp.Or(retryAfter, reset[1])
	}
	n, _ := strconv.ParseInt(strings.TrimSpace(retryAfter), 10, 32) // 0 if absent
	return time.Duration(n) * time.Second
}
