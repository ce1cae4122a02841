# libingot_jni holds the whole runtime. scripts/aar.sh packs it with the Java classes.
if(NOT INGOT_STATIC)
  message(FATAL_ERROR "INGOT_JNI needs the static runtime: add -DINGOT_STATIC=ON")
endif()
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_library(ingot_jni SHARED jni.cpp)
target_compile_options(ingot_jni PRIVATE -Wall -Wextra)
target_link_libraries(ingot_jni PRIVATE ingot::runtime_static)
if(NOT APPLE)
  target_link_options(ingot_jni PRIVATE LINKER:--version-script=${exports})
  set_target_properties(ingot_jni PROPERTIES LINK_DEPENDS ${exports})
endif()
install(TARGETS ingot_jni DESTINATION ${CMAKE_INSTALL_LIBDIR})

if(ANDROID)
  # Devices since Android 15 may have pages of 16 KB.
  target_link_options(ingot_jni PRIVATE LINKER:-z,max-page-size=16384)
  return()
endif()

find_package(Java REQUIRED COMPONENTS Development)
if(NOT DEFINED JAVA_HOME AND NOT DEFINED ENV{JAVA_HOME})
  file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
  string(REGEX REPLACE "/bin/javac$" "" JAVA_HOME ${javac})
endif()
find_package(JNI REQUIRED COMPONENTS JVM)
target_include_directories(ingot_jni SYSTEM PRIVATE ${JAVA_INCLUDE_PATH} ${JAVA_INCLUDE_PATH2})

include(UseJava)
set(CMAKE_JAVA_COMPILE_FLAGS --release 8 -Xlint:all,-options)
file(GLOB classes CONFIGURE_DEPENDS java/ingot/*.java)
add_jar(ingot_jar ${classes} OUTPUT_NAME ingot OUTPUT_DIR ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
install_jar(ingot_jar DESTINATION ${CMAKE_INSTALL_LIBDIR})
