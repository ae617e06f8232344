package leasehold;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import javax.net.ssl.SSLContext;

/** Single HTTP requests, over one pool of connections. */
final class Transport {
  private static final int MAX_REPLY_BYTES = 64 << 20;

  /** A request that is under way. It has no time limit, so hang up on one that is unanswered. */
  record Exchange(CompletableFuture<Reply> reply, Future<?> sending) {
    void hangUp() {
      if (!reply.isDone()) {
        sending.cancel(true);
      }
    }
  }

  private final ExecutorService threads;
  private final HttpClient http;
  private final String authorization;

  /**
   * A direct one does all its I/O on one thread, which saves each request two changes of thread.
   * But a TLS handshake or a name lookup that blocks then holds up every request.
   *
   * @param tls may be null, and so may {@code authorization}
   */
  Transport(String purpose, boolean isDirect, SSLContext tls, String authorization) {
    this.authorization = authorization;
    threads = Threads.pool(purpose);
    HttpClient.Builder builder =
        HttpClient.newBuilder()
            .version(HttpClient.Version.HTTP_1_1)
            .followRedirects(HttpClient.Redirect.NEVER)
            .executor(isDirect ? Runnable::run : threads);
    http = (tls == null ? builder : builder.sslContext(tls)).build();
  }

  /**
   * Blocks a thread of its own. {@code sendAsync} would answer through the common pool, where the
   * application's tasks could hold up a heartbeat.
   */
  Exchange start(String url, Request request) {
    CompletableFuture<Reply> reply = new CompletableFuture<>();
    Runnable send =
        () -> {
          try {
            reply.complete(send(url, request));
          } catch (IOException | InterruptedException | RuntimeException failure) {
            reply.completeExceptionally(failure);
          }
        };
    return new Exchange(reply, threads.submit(send));
  }

  private Reply send(String url, Request request) throws IOException, InterruptedException {
    HttpRequest.Builder builder =
        HttpRequest.newBuilder(URI.create(url + request.target()))
            .method(request.method(), BodyPublishers.noBody());
    if (authorization != null) {
      builder.header("Authorization", authorization);
    }
    if (request.key() != null) {
      builder.header("Idempotency-Key", request.key());
    }
    ByteArrayOutputStream body = new ByteArrayOutputStream();
    var handler = BodyHandlers.ofByteArrayConsumer(chunk -> chunk.ifPresent(it -> add(body, it)));
    long sent = Time.now();
    int status = http.send(builder.build(), handler).statusCode();
    return Reply.parse(sent, status, body.toString(UTF_8));
  }

  private static void add(ByteArrayOutputStream body, byte[] chunk) {
    if (body.size() + chunk.length > MAX_REPLY_BYTES) {
      throw new UncheckedIOException(new IOException("its answer is too long"));
    }
    body.writeBytes(chunk);
  }
}
