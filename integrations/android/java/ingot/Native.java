package ingot;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** The functions of jni.cpp. Text crosses as bytes, since JNI's own UTF-8 is not the standard's. */
final class Native {
  static {
    System.loadLibrary("ingot_jni");
  }

  private Native() {}

  static native long load(byte[] path, int threads);

  static native long loadMemory(ByteBuffer file, int threads);

  static native byte[] asset(long model, byte[] name);

  static native void releaseModel(long model);

  static native long createSession(long model);

  static native Tensor[] run(
      long session, byte[] method, ByteBuffer[] buffers, int[] dtypes, long[][] shapes);

  static native void reset(long session);

  static native void releaseSession(long session);

  static byte[] encode(String text) {
    if (text.indexOf('\0') >= 0) {
      throw new IllegalArgumentException("a name cannot hold a NUL");
    }
    return text.getBytes(StandardCharsets.UTF_8);
  }

  // The library calls those below, so that it needs no other class by name.

  static void fail(int code, byte[] message) {
    throw new IngotException(code, new String(message, StandardCharsets.UTF_8));
  }

  static Tensor[] newResults(int count) {
    return new Tensor[count];
  }

  static ByteBuffer addResult(Tensor[] results, int index, int dtype, long[] shape) {
    results[index] = Tensor.zeros(DType.values()[dtype], shape);
    return results[index].bytes();
  }
}
