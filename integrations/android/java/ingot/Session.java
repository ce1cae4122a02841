package ingot;

import java.nio.ByteBuffer;
import java.util.Objects;

/** A model's working memory and state. Calls from several threads take turns. */
public final class Session implements AutoCloseable {
  private long handle;

  Session(long handle) {
    this.handle = handle;
  }

  /** Runs the first method. The outputs are the caller's: no later call writes to them. */
  public Tensor[] run(Tensor... inputs) {
    return call(null, inputs);
  }

  public Tensor[] run(String method, Tensor... inputs) {
    return call(Native.encode(Objects.requireNonNull(method)), inputs);
  }

  /** Gives the model's mutable buffers their initial values again. */
  public synchronized void reset() {
    Native.reset(open());
  }

  @Override
  public synchronized void close() {
    Native.releaseSession(handle);
    handle = 0;
  }

  private synchronized Tensor[] call(byte[] method, Tensor[] inputs) {
    ByteBuffer[] buffers = new ByteBuffer[inputs.length];
    int[] dtypes = new int[inputs.length];
    long[][] shapes = new long[inputs.length][];
    for (int index = 0; index < inputs.length; ++index) {
      buffers[index] = inputs[index].bytes();
      dtypes[index] = inputs[index].dtype().ordinal();
      shapes[index] = inputs[index].shape();
    }
    return Native.run(open(), method, buffers, dtypes, shapes);
  }

  private long open() {
    if (handle == 0) {
      throw new IllegalStateException("the session is closed");
    }
    return handle;
  }
}
