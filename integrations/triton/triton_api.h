// The part of Triton's C interface that the backend calls. The server exports it.
//
// NVIDIA's packages on PyPI hold the server but no headers, so it is declared here.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ingot::triton {

inline constexpr uint32_t kApiMajorVersion = 1;
inline constexpr uint32_t kConfigVersion = 1;
inline constexpr uint32_t kReleaseAll = 1;
inline constexpr uint32_t kFinalResponse = 1;

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): these are Triton's.
enum class ErrorCode : int {
  kUnknown,
  kInternal,
  kNotFound,
  kInvalidArgument,
  kUnavailable,
  kUnsupported
};
enum class MemoryType : int { kCpu, kPinned, kGpu };
enum class InstanceKind : int { kAuto, kCpu, kGpu, kModel };
enum class DataType : int {};

struct ServerError;
struct Message;
struct ServedModel;
struct ServedInstance;
struct Request;
struct Response;
struct Input;
struct Output;

extern "C" {
ServerError* TRITONSERVER_ErrorNew(ErrorCode code, const char* message);
const char* TRITONSERVER_ErrorMessage(ServerError* error);
void TRITONSERVER_ErrorDelete(ServerError* error);
ServerError* TRITONSERVER_MessageSerializeToJson(Message* message, const char** text,
                                                 size_t* bytes);
ServerError* TRITONSERVER_MessageDelete(Message* message);
DataType TRITONSERVER_StringToDataType(const char* name);
const char* TRITONSERVER_DataTypeString(DataType type);

ServerError* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);

ServerError* TRITONBACKEND_ModelRepository(ServedModel* model, int* artifact_type,
                                           const char** path);
ServerError* TRITONBACKEND_ModelVersion(ServedModel* model, uint64_t* version);
ServerError* TRITONBACKEND_ModelConfig(ServedModel* model, uint32_t version, Message** config);
ServerError* TRITONBACKEND_ModelState(ServedModel* model, void** state);
ServerError* TRITONBACKEND_ModelSetState(ServedModel* model, void* state);

ServerError* TRITONBACKEND_ModelInstanceModel(ServedInstance* instance, ServedModel** model);
ServerError* TRITONBACKEND_ModelInstanceKind(ServedInstance* instance, InstanceKind* kind);
ServerError* TRITONBACKEND_ModelInstanceDeviceId(ServedInstance* instance, int32_t* device);
ServerError* TRITONBACKEND_ModelInstanceState(ServedInstance* instance, void** state);
ServerError* TRITONBACKEND_ModelInstanceSetState(ServedInstance* instance, void* state);
// The four times are in nanoseconds: the start, the start and end of computing, and the end.
ServerError* TRITONBACKEND_ModelInstanceReportStatistics(ServedInstance* instance, Request* request,
                                                         bool succeeded, uint64_t start,
                                                         uint64_t compute_start,
                                                         uint64_t compute_end, uint64_t end);
ServerError* TRITONBACKEND_ModelInstanceReportBatchStatistics(ServedInstance* instance,
                                                              uint64_t batch_size, uint64_t start,
                                                              uint64_t compute_start,
                                                              uint64_t compute_end, uint64_t end);

ServerError* TRITONBACKEND_RequestInput(Request* request, const char* name, Input** input);
ServerError* TRITONBACKEND_RequestOutputCount(Request* request, uint32_t* count);
ServerError* TRITONBACKEND_RequestOutputName(Request* request, uint32_t index, const char** name);
ServerError* TRITONBACKEND_RequestRelease(Request* request, uint32_t flags);
ServerError* TRITONBACKEND_InputProperties(Input* input, const char** name, DataType* type,
                                           const int64_t** shape, uint32_t* rank, uint64_t* bytes,
                                           uint32_t* buffer_count);
// The memory's type and device go in as a preference, and come out as they are.
ServerError* TRITONBACKEND_InputBuffer(Input* input, uint32_t index, const void** data,
                                       uint64_t* bytes, MemoryType* memory, int64_t* device);

ServerError* TRITONBACKEND_ResponseNew(Response** response, Request* request);
ServerError* TRITONBACKEND_ResponseOutput(Response* response, Output** output, const char* name,
                                          DataType type, const int64_t* shape, uint32_t rank);
ServerError* TRITONBACKEND_OutputBuffer(Output* output, void** data, uint64_t bytes,
                                        MemoryType* memory, int64_t* device);
// Takes the response, but not the error.
ServerError* TRITONBACKEND_ResponseSend(Response* response, uint32_t flags, ServerError* error);
}
// NOLINTEND(readability-identifier-naming, performance-enum-size)

}  // namespace ingot::triton
