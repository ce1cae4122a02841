ingot_component(ingot_task_speech RUNNER *.cpp)
