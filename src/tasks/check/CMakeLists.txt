ingot_component(ingot_task_check RUNNER *.cpp)
