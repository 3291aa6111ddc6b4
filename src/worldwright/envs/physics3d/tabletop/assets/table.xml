<mujoco model="table">
  <worldbody>
    <geom name="slab" type="box" pos="-0.08 0 -0.03" size="0.4 0.45 0.03" friction="0.5" rgba="0.76 0.64 0.48 1"/>
    <site name="top" size="0.001" rgba="0 0 0 0"/>
  </worldbody>
</mujoco>
