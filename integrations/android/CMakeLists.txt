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
else()
  find_package(Java REQUIRED COMPONENTS Development)
  file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
  string(REGEX REPLACE "/bin/javac$" "/include" jdk_headers ${javac})

  include(UseJava)
  set(CMAKE_JAVA_COMPILE_FLAGS --release 8 -Xlint:all,-options)
  file(GLOB classes CONFIGURE_DEPENDS java/ingot/*.java)
  add_jar(ingot_jar ${classes} OUTPUT_NAME ingot OUTPUT_DIR ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  install_jar(ingot_jar DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

# A JDK keeps a part of the header in a folder named for the system.
find_path(INGOT_jni_INCLUDE jni.h HINTS ${jdk_headers} $ENV{JAVA_HOME}/include REQUIRED)
file(GLOB system_part ${INGOT_jni_INCLUDE}/*/jni_md.h)
list(TRANSFORM system_part REPLACE "/jni_md.h$" "")
target_include_directories(ingot_jni SYSTEM PRIVATE ${INGOT_jni_INCLUDE} ${system_part})
