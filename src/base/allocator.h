// Host memory for the runtime, which takes it only from the allocator that it was given.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "base/status.h"

namespace ingot {

// Of every arena, buffer and section, on every device.
inline constexpr size_t kBufferAlignment = 256;

// An owned array of a length that is fixed when it is allocated.
template <typename T>
class Array {
 public:
  Array() = default;
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() { clear(); }

  // Replaces the contents. Elements are default-initialised, so plain numbers are left unset.
  Status allocate(const ingot_allocator& allocator, size_t count, size_t alignment = alignof(T)) {
    clear();
    if (count == 0) return {};
    void* memory = count <= SIZE_MAX / sizeof(T)
                       ? allocator.allocate(allocator.user, count * sizeof(T), alignment)
                       : nullptr;
    if (memory == nullptr) {
      return fail(INGOT_OUT_OF_MEMORY, "out of memory: could not allocate %zu items of %zu bytes",
                  count, sizeof(T));
    }
    allocator_ = &allocator;
    data_ = static_cast<T*>(memory);
    size_ = count;
    for (T& element : *this) new (&element) T;
    return {};
  }

  void clear() {
    if (data_ == nullptr) return;
    for (T& element : *this) element.~T();
    allocator_->release(allocator_->user, data_);
    data_ = nullptr;
    size_ = 0;
  }

  T* data() const { return data_; }
  size_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  const ingot_allocator* allocator_ = nullptr;
  T* data_ = nullptr;
  size_t size_ = 0;
};

// One owned object, of `Base` or a class derived from it alone.
template <typename Base>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { reset(); }

  template <typename Derived = Base, typename... Arguments>
  Status emplace(const ingot_allocator& allocator, Arguments&&... arguments) {
    reset();
    INGOT_TRY(storage_.allocate(allocator, sizeof(Derived), alignof(Derived)));
    object_ = new (storage_.data()) Derived(std::forward<Arguments>(arguments)...);
    return {};
  }

  void reset() {
    if (object_ != nullptr) object_->~Base();
    object_ = nullptr;
    storage_.clear();
  }

  Base* get() const { return object_; }
  Base* operator->() const { return object_; }
  Base& operator*() const { return *object_; }

 private:
  Array<std::byte> storage_;
  Base* object_ = nullptr;
};

}  // namespace ingot
