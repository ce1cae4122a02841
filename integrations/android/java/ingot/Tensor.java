package ingot;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** A row-major tensor in a direct buffer. */
public final class Tensor {
  private final DType dtype;
  private final long[] shape;
  private final ByteBuffer bytes;

  private Tensor(ByteBuffer bytes, DType dtype, long[] shape) {
    this.dtype = dtype;
    this.shape = shape.clone();
    this.bytes = bytes;
    if (bytes.remaining() != byteCount(dtype, this.shape)) {
      throw new IllegalArgumentException(
          this + " has " + byteCount(dtype, this.shape) + " bytes, got " + bytes.remaining());
    }
  }

  /** Shares what remains in a direct buffer, which holds elements in the native byte order. */
  public static Tensor wrap(ByteBuffer bytes, DType dtype, long... shape) {
    if (!bytes.isDirect() || bytes.isReadOnly()) {
      throw new IllegalArgumentException("expected a direct buffer that can be written to");
    }
    return new Tensor(bytes.slice(), dtype, shape);
  }

  public static Tensor zeros(DType dtype, long... shape) {
    return new Tensor(ByteBuffer.allocateDirect(byteCount(dtype, shape)), dtype, shape);
  }

  /** Copies the values. */
  public static Tensor of(float[] values, long... shape) {
    Tensor tensor = holding(values.length, DType.FLOAT32, shape);
    tensor.bytes().asFloatBuffer().put(values);
    return tensor;
  }

  /** Copies the values. */
  public static Tensor of(long[] values, long... shape) {
    Tensor tensor = holding(values.length, DType.INT64, shape);
    tensor.bytes().asLongBuffer().put(values);
    return tensor;
  }

  public DType dtype() {
    return dtype;
  }

  public long[] shape() {
    return shape.clone();
  }

  /** The tensor's own memory, with a position that is the caller's. */
  public ByteBuffer bytes() {
    return bytes.duplicate().order(ByteOrder.nativeOrder());
  }

  public float[] toFloatArray() {
    float[] values = new float[countOf(DType.FLOAT32)];
    bytes().asFloatBuffer().get(values);
    return values;
  }

  public long[] toLongArray() {
    long[] values = new long[countOf(DType.INT64)];
    bytes().asLongBuffer().get(values);
    return values;
  }

  @Override
  public String toString() {
    return dtype + " " + Arrays.toString(shape);
  }

  private int countOf(DType wanted) {
    if (dtype != wanted) {
      throw new IllegalStateException("expected a tensor of " + wanted + ", got " + this);
    }
    return bytes.remaining() / dtype.bytes();
  }

  private static Tensor holding(int count, DType dtype, long[] shape) {
    if (byteCount(dtype, shape) / dtype.bytes() != count) {
      throw new IllegalArgumentException(
          count + " values do not fill the shape " + Arrays.toString(shape));
    }
    return zeros(dtype, shape);
  }

  private static int byteCount(DType dtype, long[] shape) {
    long count = dtype.bytes();
    for (long size : shape) {
      if (size < 0 || size > Integer.MAX_VALUE || count * size > Integer.MAX_VALUE) {
        throw new IllegalArgumentException("no buffer holds the shape " + Arrays.toString(shape));
      }
      count *= size;
    }
    return (int) count;
  }
}
