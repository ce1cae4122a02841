import ingot.DType;
import ingot.IngotException;
import ingot.Model;
import ingot.Session;
import ingot.Tensor;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.IntStream;

/** Uses the Java binding on the files of test_other_systems.py, and prints the classifier's scores. */
public class BindingTest {
  public static void main(String[] arguments) throws Exception {
    Path folder = Path.of(arguments[0]);
    Path file = folder.resolve("mod\uD83C\uDF82le.ingot");
    Tensor image = Tensor.zeros(DType.FLOAT32, 1, 3, 32, 32);
    image.bytes().put(Files.readAllBytes(folder.resolve("x.f32")));

    try (Model model = Model.load(file.toString());
        Session session = model.newSession()) {
      Tensor scores = session.run(image)[0];
      assert Arrays.equals(scores.shape(), new long[] {1, 10});
      checkState(session);
      checkErrors(session, image);
      checkAssets(model);
      IntStream.range(0, 8).parallel().forEach(index -> checkSame(model.newSession(), image, scores));
      checkSame(sessionOutlivingItsModelAndBuffer(file), image, scores);
      for (float score : scores.toFloatArray()) {
        System.out.println(score);
      }
    }
  }

  static void checkSame(Session session, Tensor image, Tensor scores) {
    assert Arrays.equals(session.run("classify", image)[0].toFloatArray(), scores.toFloatArray());
    session.close();
    session.close();
    fails(IllegalStateException.class, "closed", () -> session.run(image));
  }

  static Session sessionOutlivingItsModelAndBuffer(Path file) throws Exception {
    Session session;
    try (FileChannel channel = FileChannel.open(file);
        Model model = Model.load(channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size()), 1)) {
      session = model.newSession();
    }
    System.gc();
    return session;
  }

  static void checkState(Session session) {
    Tensor[] first = session.run("add", Tensor.of(new float[] {1, -2, 0, 4}, 4));
    Tensor[] second = session.run("add", Tensor.of(new float[] {-1, -1, -1, -2}, 4));
    assert first[0].toFloatArray()[0] == 3 && second[0].toFloatArray()[0] == -2;
    assert Arrays.equals(first[1].toLongArray(), new long[] {0, 3});
    assert Arrays.equals(second[1].shape(), new long[] {0, 1});
    session.reset();
    assert session.run("add", Tensor.zeros(DType.FLOAT32, 4))[0].toFloatArray()[0] == 0;
  }

  static void checkAssets(Model model) {
    String labels = new String(model.asset("labels"), StandardCharsets.UTF_8);
    assert labels.equals("g\u00E2teau \uD83C\uDF82");
    assert model.asset("absent") == null;
  }

  static void checkErrors(Session session, Tensor image) {
    assert fails(IngotException.class, "absent.ingot", () -> Model.load("absent.ingot")).code() == 4;
    fails(IngotException.class, "signature", () -> Model.load(image.bytes(), 1));
    fails(IngotException.class, "sing", () -> session.run("sing", image));
    fails(IngotException.class, "got 2", () -> session.run(image, image));
    fails(IngotException.class, "int64", () -> session.run("add", Tensor.of(new long[4], 4)));
    fails(IngotException.class, "axes", () -> session.run(Tensor.zeros(DType.INT8, new long[13])));
    fails(IllegalArgumentException.class, "fill", () -> Tensor.of(new float[3], 2, 2));
    fails(IllegalArgumentException.class, "direct", () -> Model.load(ByteBuffer.allocate(8), 1));
    fails(IllegalArgumentException.class, "bytes", () -> Tensor.wrap(image.bytes(), DType.INT8, 5));
    fails(IllegalStateException.class, "INT64", image::toLongArray);
  }

  static <T extends RuntimeException> T fails(Class<T> type, String text, Runnable action) {
    try {
      action.run();
    } catch (RuntimeException error) {
      assert error.getMessage().contains(text) : error;
      return type.cast(error);
    }
    throw new AssertionError("expected a failure with " + text);
  }
}
