ingot_component(ingot_task_common RUNNER *.cpp)
target_link_libraries(ingot_task_common PRIVATE ingot_json)
