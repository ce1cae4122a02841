ingot_component(ingot_frontend COMPILER *.cpp ../convert/*.cpp ../partition/*.cpp)
target_link_libraries(ingot_frontend PRIVATE ingot_json ingot_zlib)
