"""An HTML player for a sequence of images. It loads nothing from the network."""

import base64
import json
from collections.abc import Sequence
from string import Template

PLAYER = Template("""
<form id="player-$name">
  <img alt="Animation frame" style="max-width: 100%"><br>
  <input name="frame" type="range" value="0" aria-label="Frame" style="width: 24em"><br>
  <button type="button" name="previous">Previous</button>
  <button type="button" name="reverse">Reverse</button>
  <button type="button" name="pause">Pause</button>
  <button type="button" name="play">Play</button>
  <button type="button" name="next">Next</button>
  <label>Speed <input name="speed" type="range" min="-3" max="3" step="0.5" value="0"></label>
  <label><input name="loop" type="checkbox" checked> Loop</label>
</form>
<script>
(() => {
  const frames = $frames;
  const form = document.getElementById("player-$name"), controls = form.elements;
  let timer;
  function showFrame(index) {
    clearTimeout(timer);
    controls.frame.value = Math.max(0, Math.min(index, frames.length - 1));
    form.querySelector("img").src = frames[controls.frame.value];
  }
  function playFrames(direction) {
    const index = Number(controls.frame.value) + direction;
    if (!controls.loop.checked && !(index in frames)) return;
    showFrame((index + frames.length) % frames.length);
    timer = setTimeout(() => playFrames(direction), $interval / 2 ** controls.speed.value);
  }
  controls.frame.max = frames.length - 1;
  controls.frame.oninput = controls.pause.onclick = () => showFrame(Number(controls.frame.value));
  controls.previous.onclick = () => showFrame(Number(controls.frame.value) - 1);
  controls.next.onclick = () => showFrame(Number(controls.frame.value) + 1);
  controls.play.onclick = () => playFrames(1);
  controls.reverse.onclick = () => playFrames(-1);
  showFrame(0);
})();
</script>
""")


def format_player(images: Sequence[bytes], frames_per_second: float, name: str) -> str:
    """Return an HTML fragment that plays the PNG `images`. `name` must be unique in its page."""
    urls = [f"data:image/png;base64,{base64.b64encode(image).decode()}" for image in images]
    return PLAYER.substitute(name=name, frames=json.dumps(urls), interval=1000 / frames_per_second)
