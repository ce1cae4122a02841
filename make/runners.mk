# Each route exports a model for a device, and runs it on an example. MODEL= picks other weights,
# and EXPORT_FLAGS= passes options such as "--weights int4".
#
# A family is a line for `make help`, and these variables:
#   DEFAULT   the model, unless MODEL is given
#   RUN       the arguments of `ingot`, in which $(FILE) is the exported file
#   STAND_IN  optional: a command that writes a small random model into the folder that follows it,
#             for when DEFAULT cannot be downloaded
#   PROBE     optional: the file of DEFAULT whose download shows that, if not config.json
#   PREPARE   optional: a command to run first, which installs what only this family needs

FILE = dist/models/$@.ingot
PHOTO = "$$($(PYTHON) -c 'import skimage; print(skimage.__path__[0])')/data/chelsea.png"
AUDIO ?= /usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0870.wav
QUESTION = --max-new-tokens 100 --prompt "$(or $(PROMPT),$(1))"
ZOO = $(PYTHON) benchmarks/language_zoo.py
RECORDINGS = $(if $(filter file,$(origin AUDIO)),speech)

##@ Runners

llama-cpu llama-cuda: ## Ask SmolLM2, a Llama, a question. All these take MODEL= and PROMPT=
llama-%: DEFAULT = HuggingFaceTB/SmolLM2-135M-Instruct
llama-%: RUN = generate $(FILE) $(call QUESTION,Why is the sky blue?)
llama-%: STAND_IN = $(ZOO) llama

qwen-cpu qwen-cuda: ## Ask Qwen2.5 a question
qwen-%: DEFAULT = Qwen/Qwen2.5-0.5B-Instruct
qwen-%: RUN = generate $(FILE) $(call QUESTION,Why is the sky blue?)
qwen-%: STAND_IN = $(ZOO) qwen2

gpt2-cpu gpt2-cuda: ## Have GPT-2 continue a sentence
gpt2-%: DEFAULT = openai-community/gpt2
gpt2-%: RUN = generate $(FILE) --temperature 0.8 --top-k 40 $(call QUESTION,The old lighthouse)

gemma3-cpu gemma3-cuda: ## Ask Gemma 3 a question
gemma3-%: DEFAULT = google/gemma-3-1b-it
gemma3-%: RUN = generate $(FILE) $(call QUESTION,Why is the sky blue?)
gemma3-%: STAND_IN = $(ZOO) gemma3

gemma3-vision-cpu gemma3-vision-cuda: ## Have Gemma 3 describe a photo, or IMAGE=
gemma3-vision-%: DEFAULT = google/gemma-3-4b-it
gemma3-vision-%: RUN = generate $(FILE) --image $(or $(IMAGE),$(PHOTO)) $(call QUESTION,What is this?)
gemma3-vision-%: STAND_IN = $(ZOO) gemma3_vision

llava-cpu llava-cuda: ## Have LLaVA describe a photo, or IMAGE=
llava-%: DEFAULT = llava-hf/llava-1.5-7b-hf
llava-%: RUN = generate $(FILE) --image $(or $(IMAGE),$(PHOTO)) $(call QUESTION,What is this?)
llava-%: STAND_IN = $(ZOO) llava

voxtral-cpu voxtral-cuda: ## Ask Voxtral about a recording, or AUDIO=
voxtral-%: DEFAULT = mistralai/Voxtral-Mini-3B-2507
voxtral-%: RUN = generate $(FILE) --audio "$(AUDIO)" $(call QUESTION,What is said here?)
voxtral-%: STAND_IN = $(ZOO) voxtral
voxtral-%: PREPARE = $(SETUP) $(RECORDINGS)

# In FP32 these would need more memory than most machines have.
gemma3-vision-cpu llava-cpu voxtral-cpu: EXPORT_FLAGS ?= --precision bf16

SPEECH_ZOO = $(PYTHON) benchmarks/speech_models.py

whisper-cpu whisper-cuda: ## Transcribe a recording, or AUDIO=, with Whisper
whisper-%: DEFAULT = openai/whisper-base
whisper-%: RUN = transcribe $(FILE) "$(AUDIO)"
whisper-%: PREPARE = $(SETUP) $(RECORDINGS)

parakeet-cpu parakeet-cuda: ## Transcribe with Parakeet, timing each word
parakeet-%: DEFAULT = nvidia/parakeet-tdt-0.6b-v3
parakeet-%: RUN = transcribe $(FILE) "$(AUDIO)" --format json
parakeet-%: STAND_IN = $(SPEECH_ZOO) parakeet-tdt
parakeet-%: PREPARE = $(SETUP) audio $(RECORDINGS)

voxtral-realtime-cpu voxtral-realtime-cuda: ## Transcribe a stream with Voxtral Realtime
voxtral-realtime-%: DEFAULT = mistralai/Voxtral-Mini-4B-Realtime-2602
voxtral-realtime-%: RUN = transcribe $(FILE) - <"$(AUDIO)"
voxtral-realtime-%: STAND_IN = $(SPEECH_ZOO) voxtral-realtime
voxtral-realtime-%: PREPARE = $(SETUP) $(RECORDINGS)

silero-vad-cpu silero-vad-cuda: ## Find the speech in a recording with Silero VAD
silero-vad-%: DEFAULT = silero-vad
silero-vad-%: RUN = vad $(FILE) "$(AUDIO)"
silero-vad-%: PREPARE = $(SETUP) audio $(RECORDINGS)

sortformer-cpu sortformer-cuda: ## Say who speaks when with Sortformer
sortformer-%: DEFAULT = nvidia/diar_streaming_sortformer_4spk-v2
sortformer-%: PROBE = $(notdir $(DEFAULT)).nemo
sortformer-%: RUN = diarize $(FILE) "$(AUDIO)"
sortformer-%: STAND_IN = $(NEMO_PYTHON) benchmarks/speech_models.py sortformer
sortformer-%: PREPARE = $(SETUP) nemo $(RECORDINGS)
sortformer-%: export INGOT_PYTHON = $(NEMO_PYTHON)

.PHONY: whisper-metal
whisper-metal: ## Not supported
	@echo "Ingot has no Metal, Core ML or DLA back end. Use the CPU: make whisper-cpu" >&2
	@exit 1

ROUTES := $(shell sed -n 's/^\([a-z0-9 -]*-cuda\): \#\# .*/\1/p' $(lastword $(MAKEFILE_LIST)))
CAN_FETCH = $(PYTHON) -c 'import huggingface_hub as hub; hub.hf_hub_download("$(DEFAULT)", "$(or $(PROBE),config.json)")'

.PHONY: $(ROUTES)
$(ROUTES): install
	@$(PREPARE)
	@mkdir -p $(dir $(FILE))
	@model="$(or $(MODEL),$(DEFAULT))"; \
	if [ -z "$(MODEL)" ] && $(if $(STAND_IN),! $(CAN_FETCH) >/dev/null 2>&1,false); then \
		echo "Cannot download $$model: it may need 'hf auth login' and its licence accepted."; \
		echo "A small model of its kind with RANDOM weights stands in, so expect nonsense."; \
		model="$(basename $(FILE))-random"; $(or $(STAND_IN),true) "$$model" || exit; \
	fi; \
	set -x; ingot export "$$model" -o $(FILE) --device $(lastword $(subst -, ,$@)) $(EXPORT_FLAGS)
	ingot $(RUN)
	@echo "The model is in $(FILE)"
