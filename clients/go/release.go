package leasehold

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Release cancels the lease's context and frees the lock. It returns nil only if the server confirms
// that the lock was held until then. It takes at most the client's timeout, and after
// [ErrUnreachable] the client goes on trying. Later calls return the same result.
func (l *Lease) Release() error { return l.release()() }

func (l *Lease) beginRelease() (wait func() error) {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	loss := l.check()
	l.end(ErrReleased)
	var outcome <-chan error
	if l.index >= 0 {
		outcome = c.giveBack(l)
	}
	if loss != nil {
		return func() error { return loss }
	}
	limit := time.After(c.timeout)
	return sync.OnceValue(func() error {
		select {
		case err := <-outcome:
			return err
		case <-limit:
		}
		// In a set, both may have come while another lease was waited for.
		if len(outcome) > 0 {
			return <-outcome
		}
		return c.nodes.unreachable()
	})
}

// giveBack releases a lease in the background. The channel gets the first outcome. It requires c.mu.
func (c *Client) giveBack(l *Lease) <-chan error {
	c.forget(l)
	outcome, left := make(chan error, 1), time.Until(l.deadline)
	spawn(&c.tasks, func() {
		ctx, cancel := c.chore(l.session, left)
		defer cancel()
		r := releaseRequest(l.id, l.session)
		release := func() error { return call[released](ctx, c.newFlight(), r).err }
		err := release()
		outcome <- l.explain(err)
		err = outlastDenial(ctx, l.session, err, release)
		if l.session == nil && !errors.Is(err, ErrLost) {
			c.leftBehind(err)
		}
	})
	return outcome
}

// outlastDenial repeats a chore that has ended with err for as long as it is denied. The key may be
// put right while heartbeats still keep the lease.
func outlastDenial(ctx context.Context, s *session, err error, again func() error) error {
	for s != nil && errors.Is(err, ErrDenied) && sleep(ctx, maxPatience) {
		err = again()
	}
	return err
}

// explain names the end of the session, if that cut a release short for another reason than silence.
func (l *Lease) explain(err error) error {
	if l.session != nil && errors.Is(err, ErrUnreachable) {
		if cause := context.Cause(l.session.ctx); cause != nil && !hasCode(cause, codeUnconfirmed) {
			return cause
		}
	}
	return err
}

func releaseRequest(id lockID, s *session) request {
	r := target{names: []string{id.Name}}.request(http.MethodDelete)
	return r.with("token", strconv.FormatUint(id.Token, 10)).under(s)
}
