package leasehold;

import static java.util.stream.Collectors.joining;

import java.util.List;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.atomic.AtomicReference;
import javax.net.ssl.SSLContext;

/** The servers of one service, and the ways to them. */
final class Nodes {
  /** How many requests that do not wait are under way at once. The rest queue in the client. */
  static final int MAX_CALLS = 64;

  final List<Node> all;
  final Gate gate = new Gate(MAX_CALLS);
  final Transport calls;

  /** For sessions and probes, so that they queue behind no other request. */
  final Transport urgent;

  /** When a node last gave a verdict on a call that passed the gate. */
  volatile long answeredAt = Long.MIN_VALUE;

  /** Once any node has given a verdict, the URL and the trust are known to be right. */
  volatile boolean hasAnswered;

  private final AtomicReference<Node> preferred;

  Nodes(List<String> urls, SSLContext tls, String authorization, ScheduledExecutorService timer) {
    boolean isPlain = urls.stream().allMatch(url -> url.startsWith("http://"));
    calls = new Transport("call", isPlain, tls, authorization);
    urgent = new Transport("heartbeat", false, tls, authorization);
    all = urls.stream().map(url -> new Node(url, urgent, timer)).toList();
    preferred = new AtomicReference<>(all.get(0));
  }

  /** Where calls start. */
  Node preferred() {
    return preferred.get();
  }

  /** Returns the next node. Calls start there from now on, unless they have moved on already. */
  Node passOver(Node failed) {
    Node next = all.get((all.indexOf(failed) + 1) % all.size());
    preferred.compareAndSet(failed, next);
    return next;
  }

  UnreachableException unreachable() {
    String troubles = all.stream().map(it -> it.url + ": " + it.trouble).collect(joining("; "));
    return new UnreachableException("no server could answer (" + troubles + ")");
  }
}
