ingot_component(ingot_plan COMPILER *.cpp)
