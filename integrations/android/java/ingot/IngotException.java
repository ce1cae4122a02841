package ingot;

/** A failure in the runtime. The model and the session stay usable. */
public final class IngotException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final int code;

  IngotException(int code, String message) {
    super(message);
    this.code = code;
  }

  /** One of the C interface's ingot_code values. */
  public int code() {
    return code;
  }
}
