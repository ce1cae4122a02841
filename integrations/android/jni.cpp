// The native methods of java/ingot/Native.java, which checks what only Java can.
#include <jni.h>

#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/ingot.hpp"

namespace {

using ingot::Tensor;

struct JavaExceptionIsPending {};

// Keeps the buffer that a model was loaded from alive, until its last session has gone too.
using Pin = std::shared_ptr<_jobject>;

struct OpenModel {
  Pin file;
  ingot::Model model;
};

struct OpenSession {
  Pin file;
  ingot::Session session;
};

// One call from Java.
class Call {
 public:
  Call(JNIEnv* env, jclass native) : env_(env), native_(native) {}

  // No C++ exception may reach the JVM, so each becomes one of its own.
  template <typename Body>
  auto guard(const Body& body) noexcept -> decltype(body()) {
    try {
      return body();
    } catch (const JavaExceptionIsPending&) {  // NOLINT(bugprone-empty-catch)
    } catch (const ingot::Error& error) {
      raise(error.code(), error.what());
    } catch (const std::bad_alloc&) {
      raise(INGOT_OUT_OF_MEMORY, "out of memory");
    } catch (const std::exception& error) {
      raise(INGOT_INTERNAL, error.what());
    }
    return decltype(body())();
  }

  std::string text(jbyteArray bytes) const {
    std::string result(env_->GetArrayLength(bytes), '\0');
    env_->GetByteArrayRegion(bytes, 0, length_of(result), reinterpret_cast<jbyte*>(result.data()));
    return result;
  }

  // Null, with an exception pending, if there is no room.
  jbyteArray bytes(std::string_view text) const {
    jbyteArray array = env_->NewByteArray(length_of(text));
    if (array == nullptr) return nullptr;
    env_->SetByteArrayRegion(array, 0, length_of(text),
                             reinterpret_cast<const jbyte*>(text.data()));
    return array;
  }

  Pin pin(jobject object) const {
    JavaVM* machine = nullptr;
    env_->GetJavaVM(&machine);
    return {checked(env_->NewGlobalRef(object)), [machine](jobject pinned) {
              void* env = nullptr;  // of the thread that closes it
              machine->GetEnv(&env, JNI_VERSION_1_6);
              static_cast<JNIEnv*>(env)->DeleteGlobalRef(pinned);
            }};
  }

  Tensor input(jobjectArray buffers, jintArray dtypes, jobjectArray shapes, jsize index) const {
    ingot_tensor view = {};
    env_->GetIntArrayRegion(dtypes, index, 1, &view.dtype);
    auto* const shape = static_cast<jlongArray>(env_->GetObjectArrayElement(shapes, index));
    view.rank = env_->GetArrayLength(shape);
    if (view.rank > INGOT_MAX_RANK) throw ingot::Error(INGOT_BAD_INPUT, "too many axes");
    env_->GetLongArrayRegion(shape, 0, view.rank, reinterpret_cast<jlong*>(view.shape));
    env_->DeleteLocalRef(shape);
    uint64_t stride = 1;  // it can wrap only if the tensor is empty
    for (int axis = view.rank - 1; axis >= 0; stride *= view.shape[axis--]) {
      view.strides[axis] = static_cast<int64_t>(stride);
    }
    jobject buffer = env_->GetObjectArrayElement(buffers, index);
    view.data = env_->GetDirectBufferAddress(buffer);
    env_->DeleteLocalRef(buffer);
    return Tensor(view);
  }

  jobject results(const std::vector<Tensor>& outputs) const {
    jmethodID make = method("newResults", "(I)[Lingot/Tensor;");
    jmethodID add = method("addResult", "([Lingot/Tensor;II[J)Ljava/nio/ByteBuffer;");
    jobject array = checked(env_->CallStaticObjectMethod(native_, make, length_of(outputs)));
    for (jsize index = 0; index < length_of(outputs); ++index) {
      const Tensor output = outputs[index].to_host();
      const ingot_tensor& raw = output.raw();
      jlongArray shape = checked(env_->NewLongArray(raw.rank));
      env_->SetLongArrayRegion(shape, 0, raw.rank, reinterpret_cast<const jlong*>(raw.shape));
      jobject buffer =
          checked(env_->CallStaticObjectMethod(native_, add, array, index, raw.dtype, shape));
      if (output.byte_count() != 0) {
        std::memcpy(env_->GetDirectBufferAddress(buffer), raw.data, output.byte_count());
      }
      env_->DeleteLocalRef(buffer);
      env_->DeleteLocalRef(shape);
    }
    return array;
  }

 private:
  template <typename Container>
  static jsize length_of(const Container& container) {
    return static_cast<jsize>(container.size());
  }

  template <typename Result>
  Result checked(Result result) const {
    if (env_->ExceptionCheck() != JNI_FALSE) throw JavaExceptionIsPending();
    return result;
  }

  jmethodID method(const char* name, const char* signature) const {
    return checked(env_->GetStaticMethodID(native_, name, signature));
  }

  void raise(ingot_code code, const char* message) const {
    jmethodID fail = env_->GetStaticMethodID(native_, "fail", "(I[B)V");
    jbyteArray text = fail != nullptr ? bytes(message) : nullptr;
    if (text != nullptr) env_->CallStaticVoidMethod(native_, fail, static_cast<jint>(code), text);
  }

  JNIEnv* env_;
  jclass native_;
};

ingot::LoadOptions with_threads(jint threads) {
  ingot::LoadOptions options;
  options.threads = threads;
  return options;
}

template <typename Object>
Object* from_handle(jlong handle) {
  return reinterpret_cast<Object*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

JNIEXPORT jlong JNICALL Java_ingot_Native_load(JNIEnv* env, jclass native, jbyteArray path,
                                               jint threads) {
  Call call(env, native);
  return call.guard([&] {
    const ingot::Model model(call.text(path), with_threads(threads));
    return reinterpret_cast<jlong>(new OpenModel{nullptr, model});
  });
}

JNIEXPORT jlong JNICALL Java_ingot_Native_loadMemory(JNIEnv* env, jclass native, jobject file,
                                                     jint threads) {
  Call call(env, native);
  return call.guard([&] {
    const ingot::Model model =
        ingot::Model::from_memory(env->GetDirectBufferAddress(file),
                                  env->GetDirectBufferCapacity(file), with_threads(threads));
    return reinterpret_cast<jlong>(new OpenModel{call.pin(file), model});
  });
}

JNIEXPORT jbyteArray JNICALL Java_ingot_Native_asset(JNIEnv* env, jclass native, jlong model,
                                                     jbyteArray name) {
  Call call(env, native);
  return call.guard([&]() -> jbyteArray {
    const auto asset = from_handle<OpenModel>(model)->model.asset(call.text(name));
    if (asset && asset->size() > INT32_MAX) throw std::bad_alloc();
    return asset ? call.bytes(*asset) : nullptr;
  });
}

JNIEXPORT void JNICALL Java_ingot_Native_releaseModel(JNIEnv* /*env*/, jclass /*native*/,
                                                      jlong model) {
  delete from_handle<OpenModel>(model);
}

JNIEXPORT jlong JNICALL Java_ingot_Native_createSession(JNIEnv* env, jclass native, jlong model) {
  return Call(env, native).guard([&] {
    const OpenModel& open = *from_handle<OpenModel>(model);
    return reinterpret_cast<jlong>(new OpenSession{open.file, ingot::Session(open.model)});
  });
}

JNIEXPORT jobject JNICALL Java_ingot_Native_run(JNIEnv* env, jclass native, jlong handle,
                                                jbyteArray method, jobjectArray buffers,
                                                jintArray dtypes, jobjectArray shapes) {
  Call call(env, native);
  return call.guard([&] {
    ingot::Session& session = from_handle<OpenSession>(handle)->session;
    std::vector<Tensor> inputs(env->GetArrayLength(buffers));
    for (jsize index = 0; index < static_cast<jsize>(inputs.size()); ++index) {
      inputs[index] = call.input(buffers, dtypes, shapes, index).to_device(session);
    }
    return call.results(method != nullptr ? session.run(call.text(method), inputs)
                                          : session.run(inputs));
  });
}

JNIEXPORT void JNICALL Java_ingot_Native_reset(JNIEnv* env, jclass native, jlong session) {
  Call(env, native).guard([&] { from_handle<OpenSession>(session)->session.reset(); });
}

JNIEXPORT void JNICALL Java_ingot_Native_releaseSession(JNIEnv* /*env*/, jclass /*native*/,
                                                        jlong session) {
  delete from_handle<OpenSession>(session);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
