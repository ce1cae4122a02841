#pragma once

// Where a convolution's window lies for one output pixel. A generated `Window` struct has the
// constants kHeight, kWidth, kStrideY, kStrideX, kDilationY, kDilationX, kPadY and kPadX.
struct Corner {
  int image;
  int y;
  int x;
};

template <typename Window>
__device__ __forceinline__ Corner corner_of(unsigned pixel, unsigned out_height,
                                            unsigned out_width) {
  const unsigned line = pixel / out_width;
  return {static_cast<int>(line / out_height),
          static_cast<int>(line % out_height) * Window::kStrideY - Window::kPadY,
          static_cast<int>(pixel % out_width) * Window::kStrideX - Window::kPadX};
}
