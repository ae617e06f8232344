package leasehold

import (
	"context"
	"errors"
	"net/http"
	"time"
)

const (
	// maxEvictions bounds the rounds in which a late copy takes the place that was to be evicted.
	maxEvictions = 4
	// maxStraggle bounds how long a copy that a node has not answered is followed up.
	maxStraggle = 60 * time.Second
)

// abandon sees to it, in the background, that a claim which failed with err leaves neither a place
// nor a lease. The channel is closed when that is done.
//
// Hanging up is not enough: a node undoes only the grants that it has not sent yet. Nor is a refusal,
// which the server forgets: a copy that lay in a frozen node could be granted after it.
func (cl *claim) abandon(err error) <-chan struct{} {
	c, done := cl.client, make(chan struct{})
	isInDoubt := cl.hasPlace || cl.flight.unheard.Load() > 0 || hasCode(err, codeStaleToken)
	spawn(&c.tasks, func() {
		defer close(done)
		defer cl.flight.close()
		if !isInDoubt {
			return
		}
		ctx, cancel := c.chore(cl.session, cl.terms.leaseTime)
		defer cancel()
		takeBack := func() error { return cl.takeBack(ctx) }
		err := outlastDenial(ctx, cl.session, takeBack(), takeBack)
		if cl.session == nil && errors.Is(err, ErrUnreachable) {
			c.leftBehind(err)
		}
	})
	return done
}

func (cl *claim) takeBack(ctx context.Context) error {
	var v verdict[granted]
	if cl.terms.hasChosenOwner() || cl.terms.hasMinHold() {
		v = cl.withdraw(ctx)
	} else {
		v = cl.evict(ctx)
	}
	if hasCode(v.err, codeStaleToken) && cl.target.take > 1 && !cl.terms.hasChosenOwner() {
		// The rest of the set is still held, under tokens that never arrived.
		r := cl.target.request(http.MethodDelete).with("owner", cl.owner).under(cl.session)
		return call[released](ctx, cl.client.newFlight(), r).err
	}
	if v.err != nil {
		return v.err
	}
	var errs []error
	for _, g := range v.value.grants() {
		r := releaseRequest(g.lockID, cl.session)
		// Each by itself: once one is released, no repeat shows the others' tokens again.
		release := func() error { return call[released](ctx, cl.client.newFlight(), r).err }
		errs = append(errs, outlastDenial(ctx, cl.session, release(), release))
	}
	return errors.Join(errs...)
}

// evict brings the claim to an end that the server remembers, so that it refuses every late copy:
// an eviction, or a grant that is then released. To be evicted, it may have to queue first.
func (cl *claim) evict(ctx context.Context) verdict[granted] {
	for round := 1; ; round++ {
		r := newRequest(http.MethodDelete, "/queues/"+escapeName(cl.target.names[0]))
		e := call[evicted](ctx, cl.client.newFlight(), r.with("owner", cl.owner))
		// A set may leave its other queues only with its next request.
		if e.err == nil && *e.value.Removed > 0 && !cl.target.isSet {
			return verdict[granted]{err: ErrBusy}
		}
		if v := cl.ask(ctx, e.err == nil && round < maxEvictions); !cl.hasPlace || ctx.Err() != nil {
			return v
		}
	}
}

// withdraw is for an owner that other acquires may have too, so that nothing may be evicted or
// released by it, and for a min_hold, which must not queue just to be evicted. Only this claim's grant
// is given to a repeat. It repeats until no copy is on its way.
func (cl *claim) withdraw(ctx context.Context) verdict[granted] {
	end := time.Now().Add(maxStraggle)
	for pause := time.Second; ; pause = min(4*pause, maxStraggle) {
		open := cl.flight.open()
		v := cl.leave(ctx)
		if open == 0 || !hasCode(v.err, codeBusy) || time.Now().After(end) {
			return v
		}
		// A late poll says nothing of its place until it ends, so this asks again in any case.
		cl.flight.awaitFewer(ctx, open, min(pause, time.Until(end)))
	}
}

// leave sends the repeat that gives the place up. With a min_hold it looks first, since a repeat that
// is granted afresh would keep the name busy for work that never runs.
func (cl *claim) leave(ctx context.Context) verdict[granted] {
	if !cl.terms.hasMinHold() {
		return cl.ask(ctx, false)
	}
	for _, name := range cl.target.names {
		v := call[inspected](ctx, cl.client.newFlight(), newRequest(http.MethodGet, "/locks/"+escapeName(name)))
		if v.err != nil {
			return verdict[granted]{err: v.err}
		}
		if v.value.mayHave(cl.owner) {
			return cl.ask(ctx, false)
		}
	}
	return verdict[granted]{err: refusal(http.StatusConflict, problem{Code: codeBusy})}
}
