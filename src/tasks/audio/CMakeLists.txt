ingot_component(ingot_task_audio RUNNER *.cpp)
