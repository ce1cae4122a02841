ingot_component(ingot_task_vision RUNNER *.cpp)
target_link_libraries(ingot_task_vision PRIVATE ingot_stb)
