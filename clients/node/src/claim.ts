// One acquire under one idempotency key: pressing it, and taking it back.

import { randomUUID } from "node:crypto";

import * as api from "./api.js";
import type { Core } from "./core.js";
import type { Terms } from "./options.js";
import type { Effort } from "./service.js";
import { LEAST_PAUSE_MS, LONGEST_POLL_MS, type Session } from "./session.js";
import { Trail } from "./trail.js";
import { now, sleep } from "./waiting.js";

type Verdict = api.Verdict<api.Grant[]>;

/** Takes a place in the queue without keeping a connection. */
const JOIN: api.Queueing = { wait: 0, keepPlace: true };
/** Takes the lock if it is our turn, and else gives the place up. */
const LEAVE: api.Queueing = { wait: 0, keepPlace: false };
/** Enough for a poll to be answered once a repeat has taken its place. */
const LINGER_MS = 500;
/** After these, the server refuses the key, and has nothing left under it. */
const FINAL_CODES = ["evicted", "deadlock", "session_ended"];

export class Claim {
  readonly #core: Core;
  readonly #terms: Terms;
  readonly #session: Session | undefined;
  readonly #identity: api.Identity;
  readonly #trail = new Trail();
  readonly #waits: boolean;
  #hasPlace = false;
  #last: Verdict | undefined;

  constructor(core: Core, terms: Terms, session: Session | undefined) {
    this.#core = core;
    this.#terms = terms;
    this.#session = session;
    this.#waits = terms.wait > 0;
    this.#identity = {
      key: randomUUID(),
      owner: terms.owner ?? api.newOwner(),
      session: session?.id,
    };
  }

  /** Asks until there is a grant or a last refusal. The wait is over at `end`. */
  async press(end: number, signal: AbortSignal): Promise<Verdict> {
    const ask = async (kind: Effort["kind"], queueing: () => api.Queueing | undefined) => {
      const until = Math.max(end, now()) + this.#core.service.timeout;
      const verdict = await this.#send(this.#identity, queueing, { kind, until, signal });
      this.#hasPlace ||= isQueued(verdict);
      return (this.#last = verdict);
    };
    // Only an acquire that finds the lock busy gets a connection of its own.
    let verdict = await ask("take", () => (this.#waits ? JOIN : undefined));
    if (!this.#waits) return verdict;

    let [asked, tooLong] = [0, Infinity];
    const poll = () => {
      asked = Math.min(Math.max(end - now(), 0), LONGEST_POLL_MS);
      return { wait: asked < tooLong ? asked : Infinity, keepPlace: true };
    };
    while (isQueued(verdict) && now() < end) {
      const notBefore = now() + LEAST_PAUSE_MS;
      verdict = await ask("poll", poll);
      // Only the wait is new in a poll, so it is over the server's `limits.wait`.
      if (codeOf(verdict) === "invalid_request") {
        tooLong = asked;
        verdict = await ask("poll", poll);
      }
      if (isQueued(verdict) && now() < notBefore) await sleep(LEAST_PAUSE_MS, signal);
    }
    if (isQueued(verdict)) {
      verdict = await ask("give", () => LEAVE);
      this.#hasPlace = codeOf(verdict) !== "busy";
    }
    return verdict;
  }

  /** For a claim whose grant is kept. */
  keep(): void {
    this.#trail.hangUp();
  }

  /**
   * Leaves neither a place nor a lease. Hanging up is not enough: a place is kept between polls, and
   * a server undoes only the grants that it has not sent yet.
   */
  async takeBack(): Promise<void> {
    const undo = () => {
      const effort: Effort = { ...this.#persistence(), kind: "undo" };
      const canEvict = this.#waits && this.#isOnlyOurs(this.#identity);
      return canEvict ? this.#spendKey(this.#identity, effort) : this.#withdraw(effort);
    };
    try {
      if (this.#last && (await this.#conclude(this.#identity, this.#last))) return;
      if (!this.#hasPlace && !this.#trail.isInDoubt) return;
      await this.#core.service.undoInTurn(undo, this.#session?.signal);
    } finally {
      this.#trail.hangUp();
    }
  }

  /**
   * Goes by the key alone, since an owner that the caller chose may hold the lock, or wait for it,
   * through another acquire. If a repeat is granted afresh, the release undoes just that.
   */
  async #withdraw(effort: Effort): Promise<void> {
    const trail = this.#trail;
    const lastWord = this.#waits ? LEAVE : undefined;
    const standIn = { ...this.#identity, owner: api.newOwner() };
    for (;;) {
      const wasQuiet = trail.isQuiet();
      const verdict = await this.#send(this.#identity, () => lastWord, effort);
      if (await this.#conclude(this.#identity, verdict)) return;
      if (this.#waits) await trail.linger(now() + LINGER_MS);
      // A request that was answered meanwhile may have been granted, which the next round finds.
      if (wasQuiet && trail.isQuiet()) return;
      if (!trail.isQuiet() && (await this.#spendKey(standIn, effort))) return;
      await sleep(LEAST_PAUSE_MS, effort.signal);
    }
  }

  /**
   * A server forgets a `busy`, so a request that is still travelling could be granted later. It
   * remembers a key that was evicted or granted, so this brings one of those about. False if a
   * request with another owner has got there first.
   */
  async #spendKey(identity: api.Identity, effort: Effort): Promise<boolean> {
    const evict = api.evict(this.#terms.names[0], identity.owner);
    for (;;) {
      const evicted = await this.#core.service.call(() => evict, effort);
      // A set may leave its other queues only with its next request.
      if (evicted.ok && evicted.value > 0 && !this.#terms.isSet) return true;
      // Where evictions are refused, a repeat still finds a grant and gives a place up.
      const verdict = await this.#send(identity, () => (evicted.ok ? JOIN : LEAVE), effort);
      if (!evicted.ok || !isQueued(verdict)) {
        await this.#conclude(identity, verdict);
        return codeOf(verdict) !== "idempotency_mismatch";
      }
    }
  }

  /** Releases what a verdict shows to be held, and says whether the key can win nothing more. */
  async #conclude(identity: api.Identity, verdict: Verdict): Promise<boolean> {
    const effort = this.#persistence();
    const send = (request: api.Request<unknown>) => this.#core.service.call(() => request, effort);
    if (verdict.ok) {
      await Promise.all(verdict.value.map((grant) => send(api.release(grant, identity.session))));
      return true;
    }
    if (verdict.code !== "stale_token") return FINAL_CODES.includes(verdict.code ?? "");
    // One lease ended before we heard of it. A set's others go on, and their tokens are unknown.
    if (this.#terms.isSet && this.#isOnlyOurs(identity)) {
      await send(api.releaseSet(this.#terms, identity));
    }
    return true;
  }

  #persistence(): Effort {
    return this.#core.persistence(this.#session, this.#terms.leaseTime);
  }

  #isOnlyOurs({ owner }: api.Identity): boolean {
    return owner !== this.#terms.owner;
  }

  #send(
    identity: api.Identity,
    queueing: () => api.Queueing | undefined,
    effort: Effort,
  ): Promise<Verdict> {
    const request = () => api.acquire(this.#terms, identity, queueing());
    return this.#core.service.call(request, { ...effort, trail: this.#trail });
  }
}

function codeOf(verdict: Verdict): string | undefined {
  return verdict.ok ? undefined : verdict.code;
}

function isQueued(verdict: Verdict): boolean {
  return !verdict.ok && verdict.code === "busy" && verdict.wasQueued;
}
