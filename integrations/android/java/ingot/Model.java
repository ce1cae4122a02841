package ingot;

import java.nio.ByteBuffer;

/**
 * A loaded .ingot file. Any number of threads may share it, each with its own session.
 *
 * <pre>{@code
 * try (Model model = Model.load("model.ingot"); Session session = model.newSession()) {
 *   float[] scores = session.run(Tensor.of(pixels, 1, 3, 224, 224))[0].toFloatArray();
 * }
 * }</pre>
 */
public final class Model implements AutoCloseable {
  private long handle;

  private Model(long handle) {
    this.handle = handle;
  }

  public static Model load(String path) {
    return load(path, 0);
  }

  /** With {@code threads} 0 it has the file's own setting, or else every core. */
  public static Model load(String path, int threads) {
    return new Model(Native.load(Native.encode(path), threads));
  }

  /** Uses what remains in a direct buffer, such as a mapped asset, which must not change. */
  public static Model load(ByteBuffer file, int threads) {
    if (!file.isDirect()) {
      throw new IllegalArgumentException("expected a direct buffer");
    }
    return new Model(Native.loadMemory(file.slice(), threads));
  }

  public synchronized Session newSession() {
    return new Session(Native.createSession(open()));
  }

  /** A copy of a named asset, such as "labels", or null if the file has none of that name. */
  public synchronized byte[] asset(String name) {
    return Native.asset(open(), Native.encode(name));
  }

  /** Its sessions go on working, and the memory is freed with the last of them. */
  @Override
  public synchronized void close() {
    Native.releaseModel(handle);
    handle = 0;
  }

  private long open() {
    if (handle == 0) {
      throw new IllegalStateException("the model is closed");
    }
    return handle;
  }
}
