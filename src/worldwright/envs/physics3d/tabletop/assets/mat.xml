<!-- Paint on the table: nothing collides with it. -->
<mujoco model="mat">
  <worldbody>
    <geom type="box" size="0.05 0.05 0.0005" contype="0" conaffinity="0" rgba="0.25 0.65 0.35 1"/>
    <site name="centre" size="0.001" rgba="0 0 0 0"/>
  </worldbody>
</mujoco>
