/* The model and its input stay in flash. Ingot would copy a model that is not aligned to 16 bytes. */
  .section .rodata.files, "a"
  .global model_start, model_end, input_start, input_end

  .balign 16
model_start:
  .incbin MODEL
model_end:

  .balign 4
input_start:
  .incbin INPUT
input_end:
